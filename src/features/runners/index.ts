/** The runners that have a model behind them, and the proxy that meters coding clients. */
import type { Feature } from "../../kernel/feature.ts";
import { models } from "../../services/models/index.ts";
import { ModelProxy } from "./proxy.ts";

export const runners: Feature = {
  name: "runners",
  create(kernel) {
    const proxy = new ModelProxy(kernel, kernel.use(models));
    return { actions: [proxy.action()], routes: (app) => proxy.routes(app) };
  },
};

import type { Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { resultFor } from "../../kernel/routes.ts";
import { sources } from "../../services/sources/index.ts";
import { eventStream } from "./events.ts";
import { assetResponse, pageResponse } from "./files.ts";
import { SIGN_IN_PATH, sessionActions } from "./sessions.ts";
import { Vacancy } from "./vacancy.ts";
import { viewActions } from "./views.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof sessionActions | typeof viewActions> {}
}

/** Serves the web console. Its files are public and hold no data; every page calls actions as the signed-in person. */
export const webConsole: Feature = {
  name: "console",
  create(kernel) {
    const vacancy = new Vacancy(kernel);
    let stopping = false;
    return {
      actions: [...sessionActions(kernel), ...viewActions(kernel, kernel.use(sources))],
      publicRoutes(app) {
        app.get("/", (c, next) => (c.req.header("accept")?.includes("text/html") ? c.redirect("/console") : next()));
        app.get("/dashboard/*", (c) => c.redirect("/console"));
        app.get("/console/assets/:name", (c) => assetResponse(c.req.param("name")));
        app.get("/console/*", pageResponse);
      },
      routes(app) {
        app.post(SIGN_IN_PATH, async (c) => {
          const session = await resultFor(c, "open_console_session", {});
          vacancy.watch();
          return Response.json(session);
        });
        app.get("/api/events", (c) => eventStream(kernel, c, () => stopping));
      },
      start: () => vacancy.review(),
      stop() {
        vacancy.mark();
        stopping = true;
      },
    };
  },
};

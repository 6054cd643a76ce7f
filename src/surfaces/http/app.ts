import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { Kernel, Parts } from "../../kernel/feature.ts";
import { AS_ANONYMOUS, type Presented } from "../../kernel/identity/identity.ts";
import type { RouteEnv, Routes } from "../../kernel/routes.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { authenticate, bearerOf, checkSite, maxBodyBytes, NO_TOKEN, tooLarge } from "./guards.ts";
import { problemResponse } from "./problems.ts";

/** Every feature's routes, each behind the site check, authentication and the size limit. */
export function createApp(kernel: Kernel): Routes {
  const signers = kernel.parts.flatMap((part) => part.signedRequests ?? []);
  const door =
    (withoutToken: Presented): MiddlewareHandler<RouteEnv> =>
    async (c, next) => {
      const { config } = kernel;
      checkSite(config, c.req.header("host") ?? new URL(c.req.url).host, c.req.header("origin"));
      c.set("kernel", kernel);
      const admit = async (as: Presented): Promise<void> => {
        c.set("as", as);
        c.set("caller", await authenticate(kernel, as, c.req.path));
      };
      // Lists and streams pass no commit, which is where a replica otherwise learns of a revocation.
      if (c.req.method === "GET" && kernel.store.shared) await kernel.committer.sync();
      const bearer = bearerOf(c.req.header("authorization"));
      const signer = bearer ? undefined : signers.find(({ header }) => c.req.header(header));
      if (!signer) await admit(bearer ?? withoutToken);
      // A signature covers the body, so it is checked behind the size limit.
      const proceed = signer ? () => signer.identify(c).then(admit).then(next) : next;
      const length = c.req.header("content-length");
      const refuse = (): never => {
        throw tooLarge(config);
      };
      if (Number(length) > maxBodyBytes(config)) refuse();
      // Only a body of unknown length pays for being counted as a stream.
      return length || c.req.method === "GET"
        ? proceed()
        : bodyLimit({ maxSize: maxBodyBytes(config), onError: refuse })(c, proceed);
    };
  const app: Routes = new Hono();
  const mount = (kind: keyof Parts & ("routes" | "publicRoutes"), guard: MiddlewareHandler<RouteEnv>): void => {
    const routes: Routes = new Hono();
    for (const part of kernel.parts) part[kind]?.(routes);
    for (const { method, path, handler } of routes.routes) app.on(method, path, guard, handler);
  };
  mount("publicRoutes", door(AS_ANONYMOUS));
  mount("routes", door(NO_TOKEN));
  // A stranger cannot tell a route that needs a token from one that does not exist.
  app.all("*", door(NO_TOKEN), () => {
    throw new AmbitError("not_found", "There is no such route. /api/openapi.json lists the actions.");
  });
  return app.onError((error) => problemResponse(kernel, error));
}

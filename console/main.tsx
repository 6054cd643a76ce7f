import "./shell/theme.css";
import "./shell/shell.css";
import "./kit/kit.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { queries } from "./kit/live.ts";
import { signInFromLink } from "./kit/session.ts";
import { App } from "./shell/app.tsx";

addEventListener("hashchange", signInFromLink);
void signInFromLink().then(() =>
  createRoot(document.getElementById("root") as HTMLElement).render(
    <QueryClientProvider client={queries}>
      <App />
    </QueryClientProvider>,
  ),
);

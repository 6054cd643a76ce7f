import { execFile } from "node:child_process";
import { clip, visibleLine } from "../protocols/text.ts";
import type { Environment } from "./home.ts";

const APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";

/** Shows a desktop notification where there is a desktop. The text travels as arguments, never as script. */
export function notifyDesktop(title: string, message: string, env: Environment): void {
  const body = clip(visibleLine(message), 200);
  const show = (command: string, args: string[]): unknown => execFile(command, args, { env, timeout: 5000 }, () => {});
  if (process.platform === "darwin") show("osascript", ["-e", APPLESCRIPT, title, body]);
  // Notification servers read the body as markup.
  else if (env.DISPLAY || env.WAYLAND_DISPLAY) show("notify-send", ["--", title, body.replace(/[<>&\\]/g, " ")]);
}

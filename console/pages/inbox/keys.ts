import { useEffect } from "react";

/** Single-key shortcuts. They rest while the person types or a dialog is open, and a key that is held counts once. */
export function useKeys(handlers: Readonly<Record<string, () => void>>): void {
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => {
      const field = (event.target as Element).closest("input, textarea, select");
      if (field instanceof HTMLElement && event.key === "Escape") field.blur();
      const modified = event.ctrlKey || event.metaKey || event.altKey;
      const handler = handlers[event.key];
      if (!handler || field || modified || event.repeat || document.querySelector("dialog[open]")) return;
      event.preventDefault();
      handler();
    };
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  });
}

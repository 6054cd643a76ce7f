// A rule that reads context.command is tried on every command of a shell line.
// A shell has endless ways to spell a command, so list what may run unasked, not only what may not.

@id("no-force-push")
@message("Do not rewrite shared history. Push to a new branch.")
forbid (principal, action, resource)
when { context.command like "git *push*--force*" || context.command like "git *push* -f*" };

@id("unfamiliar-command")
@ask("This command is not on the list of those that run unasked.")
forbid (principal, action, resource)
unless {
  ["git status", "git diff", "git log", "npm test", "ls"].contains(context.command)
};

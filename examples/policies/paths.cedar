// A rule that reads context.path is tried on every path in the input, with `..` and links resolved.
// A path inside the project is relative to it; any other starts with a slash.

@id("no-env-files")
@message("Environment files hold secrets. Read .env.example instead.")
forbid (principal, action, resource)
when { context.path like "*.env" || context.path like "*.env.local" };

@id("write-inside-src")
@message("Write only under src/ or test/.")
forbid (principal, action in [Action::"files__write_*", Action::"files__edit_*", Action::"host__edit"], resource)
unless { context.path like "src/*" || context.path like "test/*" };

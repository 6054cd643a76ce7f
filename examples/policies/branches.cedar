@id("feature-branches-only")
@message("Push to a branch under feature/, and open a pull request.")
forbid (principal, action in [Action::"github__push_files", Action::"github__create_or_update_file"], resource)
unless { context.input has branch && context.input.branch like "feature/*" };

@id("no-push-after-untrusted")
@message("This run has read untrusted content, so it cannot change the repository.")
forbid (principal, action in Action::"github__*", resource)
when { context.labels.contains("untrusted") && context.effect == "act" };

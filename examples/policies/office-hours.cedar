// context.time is in the zone that policyTimeZone names.

@id("office-hours")
@ask("Nobody is likely to be watching at this hour.")
forbid (principal, action, resource)
when { context.destructive }
unless {
  context.time.hour >= 9 && context.time.hour < 17 && !["Sat", "Sun"].contains(context.time.weekday)
};

// Try a rule before it binds: this one only marks log entries.
@id("friday-changes")
@level("audit-only")
forbid (principal, action, resource)
when { context.effect == "act" && context.time.weekday == "Fri" };

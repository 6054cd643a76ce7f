// Fractions compare as they should: 100.01 is over 100. A null or a text in place of a number is refused.

@id("refund-cap")
@message("Refunds over 1000 go through the finance team.")
forbid (principal, action == Action::"payments__refund", resource)
when { context.input.amount > 1000 };

@id("large-refund")
@ask("This refund is over 100.")
forbid (principal, action == Action::"payments__refund", resource)
when { context.input.amount > 100 };

// context.spend has what was used of each limit in the agent's budget.
@id("costly-day")
@ask("This agent has spent more than 5 dollars today.")
forbid (principal, action in Action::"payments__*", resource)
when { context.spend has usdPerDay && context.spend.usdPerDay > 5 };

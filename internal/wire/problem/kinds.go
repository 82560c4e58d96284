package problem

// The kinds that come before any other in the same error.
var (
	OutcomeUnknown   = Kind{"outcome_unknown", "It is not known whether {company} did this. Check before you repeat it.", 4}
	ApprovalRequired = Kind{"approval_required", "This is waiting for your approval.", 3}
	SignInRequired   = Kind{"sign_in_required", "You need to sign in to {company} for this.", 3}
	Blocked          = Kind{"blocked", "This assistant has stopped using {company}.", 2}
	Interrupted      = Kind{"interrupted", "This was stopped before it had finished.", 2}
	RateLimited      = Kind{"rate_limited", "{Company} is limiting requests. Try again later.", 1}
)

// The kinds of error types, and those that several errors share.
var (
	ApprovalDeclined   = Kind{"approval_declined", "{Company} declined to do this.", 0}
	ApprovalDenied     = Kind{"approval_denied", "You said no to this.", 0}
	ApprovalExpired    = Kind{"approval_expired", "The terms expired before they were approved.", 0}
	ApprovalVetoed     = Kind{"approval_vetoed", "This assistant does not allow this.", 0}
	CostUnknown        = Kind{"cost_unknown", "This may cost money, and the amount cannot be counted against your spending limit.", 0}
	OverCap            = Kind{"over_cap", "This would take you past your spending limit.", 0}
	CheckoutChanged    = Kind{"checkout_changed", "The checkout at {company} has changed. Look it over again.", 0}
	CheckoutNotReady   = Kind{"checkout_not_ready", "The checkout at {company} cannot go ahead as it stands.", 0}
	CompanyError       = Kind{"company_error", "{Company} answered with an error.", 0}
	Downgraded         = Kind{"downgraded", "{Company} has gone back to a less secure way of connecting.", 0}
	FirstContact       = Kind{"first_contact", "You have not yet allowed this assistant to use {company}.", 0}
	Invalid            = Kind{"invalid", "What {company} sent is not valid.", 0}
	InvalidArguments   = Kind{"invalid_arguments", "Some details of the request are missing or wrong.", 0}
	NoResult           = Kind{"no_result", "The answer from {company} could not be read in full.", 0}
	NotAllowed         = Kind{"not_allowed", "This assistant may not connect to that address.", 0}
	NotOffered         = Kind{"not_offered", "{Company} does not offer that.", 0}
	OrderMismatch      = Kind{"order_mismatch", "{Company} placed the order, but not as you approved it. Check it, and do not buy again.", 0}
	Refused            = Kind{"refused", "{Company} refused the request.", 0}
	SignInUnavailable  = Kind{"sign_in_unavailable", "This assistant cannot sign you in to {company} in that way.", 0}
	StateUnavailable   = Kind{"state_unavailable", "This assistant cannot use its saved data now.", 0}
	UnknownTool        = Kind{"unknown_tool", "{Company} has no action of that name.", 0}
	UnsupportedVersion = Kind{"unsupported_version", "{Company} uses a version of the protocol with which this assistant cannot do that.", 0}
	UserStep           = Kind{"user_step", "You need to take this step yourself, on the website of {company}.", 0}
)

// The general kinds, which give way to any above.
var (
	Timeout      = Kind{"timeout", "{Company} did not answer in time.", -1}
	Network      = Kind{"network", "The connection to {company} failed.", -2}
	Application  = Kind{"application_error", "Something went wrong in this assistant.", -3}
	IssuerError  = Kind{"issuer_error", "Something went wrong with your sign-in at {company}.", -4}
	NotPerformed = Kind{"not_performed", "This was not done.", -5}
	Failed       = Kind{"failed", "Something went wrong.", -6}
)

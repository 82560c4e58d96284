package pages

import (
	"cmp"
	"html/template"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
)

// A Page is all that one page shows. Its forms are posted to its own URL.
type Page struct {
	// Name is "approval", "waiting", "connections", "permissions", "history" or "device". A page with
	// nothing to show is "login", "missing", "refused" or "failed".
	Name string
	// Assistant, HomeURL and Stylesheet are from [Options].
	Assistant, HomeURL, Stylesheet string
	// URL is the page's own path. Root is that of the list of what waits, to which the other
	// lists' names are added. Root is empty where no other page can be reached.
	URL, Root string
	// NextURL leads to the terms that replaced an approval, to older history, or through the login.
	NextURL string

	// Notice says what has just happened: "signed_in", "cancelled", "disconnected", "revoked",
	// "still_unknown" after a check, "earlier_unknown" for a yes that a doubt holds back, or
	// "unsent" for a change that came while logged out.
	Notice string
	// Problem is what went wrong. A list beside one may be incomplete.
	Problem *poppy.Problem

	// Approval is that of the page "approval". Its form has the field "answer": "yes", "always"
	// or "no", and for a doubt "check", "performed" or "not_performed". One that is Renewable still takes "yes".
	Approval *Approval
	// Approvals are those that wait, or a page of history. Doubts have an unknown outcome.
	Approvals, Doubts []*Approval
	// SignIns are those that wait, or the one that Approval needs first. The field "cancel" takes an ID.
	SignIns []*SignIn
	// Links are those of [Options.AlsoWaiting].
	Links []Link
	// Device is the code and the link of the page "device", for a Company that has no Direct Sign-In.
	Device *signin.DevicePrompt
	// Connections are ended by the field "disconnect", and Permissions by "revoke". Each takes an ID.
	Connections []*Connection
	Permissions []*poppy.Permission
	// Spending is the User's cap, if they have one, on the pages "approval" and "permissions".
	Spending *Spending
}

// A Link leads to something that waits. Kind is any name by which [Options.Render] can tell it.
type Link struct{ Kind, Title, URL string }

// Spending is a [poppy.Cap], and how much of it is used and left.
type Spending struct {
	Max, Spent, Left poppy.Money
	Period           time.Duration
}

// An Approval is a [poppy.Approval], made ready to show.
type Approval struct {
	*poppy.Approval
	URL string
	// State is "pending", "unknown", "performed" or "sent". For what was not performed, it is
	// the [poppy.Reason], or "not_performed" if there is none.
	State string
	// Title is one line that tells it from others.
	Title string
	// Money and MoneyKind are from [poppy.Approval.Amount].
	Money     poppy.Money
	MoneyKind poppy.AmountKind
	// Warning is that of a repeat, and SummaryHTML is the rest of the Summary. That has
	// paragraphs, emphasis and lists, and nothing else (Operations §3). A UCP checkout has Fields instead.
	Warning     string
	SummaryHTML template.HTML

	// Fields are the Terms as labelled values, and Raw is their JSON. Earlier is the revision
	// that this one replaced, and Changes are from that. All are set only on the approval's own page.
	Fields  []Field
	Raw     string
	Earlier *Approval
	Changes []Change
}

// A Field is a labelled value, a group of them, or both. An item of a list has no Label.
type Field struct {
	Label, Value string
	// Literal marks a Value that is "true", "false" or "null" in JSON, and not a string.
	Literal bool
	// Time is set if Value is a date and a time with an offset.
	Time   time.Time
	Fields []Field
}

// A SignIn is a sign-in that waits, and the URL at which it begins.
type SignIn struct {
	*poppy.SignInRequest
	URL string
	// Access is its Scopes.
	Access []Scope
}

// A Connection is a [poppy.Connection], with an ID for its form.
type Connection struct {
	*poppy.Connection
	ID string
	// SignedIn is true if any of its accounts is.
	SignedIn bool
	// Access has the Scopes of each account that is, by its label.
	Access map[string][]Scope
}

const maxTitle = 140

func (v *visit) approval(stored *poppy.Approval) *Approval {
	a := &Approval{Approval: stored, URL: v.approvalPath(stored.ID), State: string(stored.Outcome), Title: actionTitle(stored.Action)}
	if stored.Outcome == operations.NotPerformed {
		a.State = cmp.Or(string(stored.Reason), a.State)
	}
	a.Money, a.MoneyKind = stored.Amount()
	summary := stored.Summary
	if stored.Repeat {
		a.Warning, summary, _ = strings.Cut(summary, "\n")
	}
	// Only an operation's summary is Markdown. In any other, a * is part of some name or value.
	switch {
	case stored.OperationID != "":
		a.SummaryHTML = markdownHTML(summary)
		lines := strings.FieldsFunc(textOf(a.SummaryHTML), func(r rune) bool { return r == '\n' })
		a.Title = cmp.Or(plaintext.Line(strings.Join(lines, " · ")), a.Title)
	case isCheckout(stored):
		a.Title = cmp.Or(checkoutTitle(stored), a.Title)
	default:
		a.SummaryHTML = plainHTML(summary)
	}
	a.Title = plaintext.Shorten(a.Title, maxTitle)
	return a
}

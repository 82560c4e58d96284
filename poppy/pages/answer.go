package pages

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

func showApproval(v *visit) {
	ctx := v.r.Context()
	stored, err := v.user.Approval(ctx, v.id)
	if err != nil {
		v.fail(err)
		return
	}
	page := &Page{Name: "approval"}
	if stored.Outcome != operations.Pending {
		stored = v.followOutcome(stored, page)
	}
	a := v.approval(stored)
	a.Fields, a.Raw = fieldsOf(stored), rawTerms(stored)
	page.Approval = a
	if stored.Previous != "" && !stored.Renewal {
		if earlier, err := v.user.Approval(ctx, stored.Previous); err == nil { // It may have left the ledger.
			a.Earlier, a.Changes = v.approval(earlier), changesBetween(fieldsOf(earlier), a.Fields)
		}
	}
	if a.State == "pending" || a.Renewable || a.State == string(poppy.ReasonOverCap) {
		v.addSpending(page)
	}
	if id := v.r.URL.Query().Get("signin"); id != "" && (a.State == "pending" || a.State == "unknown") {
		for request, err := range v.user.SignIns(ctx) {
			if err == nil && request.ID == id && request.Company == stored.Company {
				page.SignIns = append(page.SignIns, v.signIn(request))
			}
		}
	}
	v.render(http.StatusOK, page)
}

// followOutcome returns what to show of an approval that has ended. That is another only if
// it has been renewed and has ended too, so that no button on a page ever changes its terms.
func (v *visit) followOutcome(stored *poppy.Approval, page *Page) *poppy.Approval {
	result, err := v.user.Result(v.r.Context(), stored.ID)
	latest := approvalIn(result, err)
	if result != nil && latest.Channel == poppy.ChannelUCP {
		_, unread := ucp.ReadResponse(result.Response)
		if mismatch, ok := errors.AsType[*ucp.MismatchError](unread); ok {
			page.Problem = new(poppy.Explain(mismatch))
		}
	}
	switch {
	case latest == nil || latest.ID == stored.ID:
	case (stored.Reason == poppy.ReasonExpired || stored.Renewal) && latest.Outcome != operations.Pending && latest.Outcome != operations.Unknown && !latest.Renewable:
		return latest
	case !v.alone:
		page.NextURL = v.approvalPath(latest.ID)
	}
	return stored
}

// approvalIn returns the approval that an answer of package poppy is about, or nil.
func approvalIn(result *poppy.Result, err error) *poppy.Approval {
	if result != nil {
		return result.Approval
	}
	if e, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok {
		return e.Approval
	}
	if e, ok := errors.AsType[*poppy.NotPerformedError](err); ok {
		return e.Approval
	}
	if e, ok := errors.AsType[*poppy.OutcomeUnknownError](err); ok && !e.Earlier {
		return e.Approval
	}
	return nil
}

// answer acts on the one revision that its path names. It never leads straight to
// other terms, where the second of two taps could land on Approve.
func answer(ctx context.Context, v *visit) notice {
	var result *poppy.Result
	var err error
	switch given := v.r.PostForm.Get("answer"); given {
	case "yes", "always":
		result, err = v.user.Approve(ctx, v.id, &poppy.ApproveOptions{InputType: "tap", Always: given == "always", Renew: true})
	case "no":
		err = v.user.Deny(ctx, v.id)
	case "check":
		result, err = v.user.Settle(ctx, v.id)
		if errors.Is(err, operations.ErrOutcomeUnknown) && !needsSignIn(err) {
			return notice{Name: "still_unknown"}
		}
	case "performed":
		err = v.user.Resolve(ctx, v.id, operations.Performed)
	case "not_performed":
		err = v.user.Resolve(ctx, v.id, operations.NotPerformed)
	}
	next := v.afterAnswer(err)
	// A renewal that is held up, or in doubt, has the same terms, and a page of its own.
	_, differs := errors.AsType[*poppy.ApprovalRequiredError](err)
	if a := approvalIn(result, err); a != nil && a.ID != v.id && !differs && (a.Outcome == operations.Unknown || a.Outcome == operations.Pending && a.Renewal) {
		next.Path = v.approvalPath(a.ID)
	}
	return next
}

func needsSignIn(err error) bool {
	needed, ok := errors.AsType[*poppy.SignInRequiredError](err)
	return ok && needed.Request.ID != ""
}

// afterAnswer says only what the approval's own state does not.
func (v *visit) afterAnswer(err error) notice {
	if needed, _ := errors.AsType[*poppy.SignInRequiredError](err); needsSignIn(err) && !v.alone {
		waiting := v.id
		if a := approvalIn(nil, err); a != nil && a.Renewal {
			waiting = a.ID
		}
		v.setCookie(afterSignInCookie, needed.Request.ID+" "+waiting, time.Hour)
		return notice{query: "?signin=" + url.QueryEscape(needed.Request.ID)}
	}
	if doubt, ok := errors.AsType[*poppy.OutcomeUnknownError](err); ok {
		if doubt.Earlier {
			return notice{Name: "earlier_unknown"}
		}
		return notice{}
	}
	if _, revised := errors.AsType[*poppy.ApprovalRequiredError](err); revised {
		return notice{}
	}
	if ended, ok := errors.AsType[*poppy.NotPerformedError](err); ok && (ended.Err == nil || ended.Approval.Reason == poppy.ReasonVetoed) {
		return notice{}
	}
	return notice{Problem: v.explain(err)}
}

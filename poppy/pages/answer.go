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
	a := v.approval(stored)
	a.Fields, a.Raw = fieldsOf(stored), rawTerms(stored)
	page := &Page{Name: "approval", Approval: a}
	if stored.Previous != "" {
		if earlier, err := v.user.Approval(ctx, stored.Previous); err == nil { // It may have left the ledger.
			a.Earlier = v.approval(earlier)
		}
	}
	if stored.Next != "" && !v.alone {
		page.NextURL = v.approvalPath(stored.Next)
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

// answer acts on the one revision that its path names. It never leads straight to
// other terms, where the second of two taps could land on Approve.
func answer(ctx context.Context, v *visit) notice {
	var result *poppy.Result
	var err error
	switch given := v.r.PostForm.Get("answer"); given {
	case "yes", "always":
		result, err = v.user.Approve(ctx, v.id, &poppy.ApproveOptions{InputType: "tap", Always: given == "always"})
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
	if result != nil && result.Approval.Channel == poppy.ChannelUCP {
		_, unread := ucp.ReadResponse(result.Response)
		if mismatch, ok := errors.AsType[*ucp.MismatchError](unread); ok {
			err = mismatch
		}
	}
	return v.afterAnswer(err)
}

func needsSignIn(err error) bool {
	needed, ok := errors.AsType[*poppy.SignInRequiredError](err)
	return ok && needed.Request.ID != ""
}

// afterAnswer says only what the approval's own state does not.
func (v *visit) afterAnswer(err error) notice {
	if needed, _ := errors.AsType[*poppy.SignInRequiredError](err); needsSignIn(err) && !v.alone {
		v.setCookie(afterSignInCookie, needed.Request.ID+" "+v.id, time.Hour)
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
	if ended, ok := errors.AsType[*poppy.NotPerformedError](err); ok && ended.Err == nil {
		return notice{}
	}
	return notice{Problem: v.explain(err)}
}

package poppytest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

func loopDefs() []misbehaviourDef {
	refusing := func(f func(*struckRequest) *refusal) func(*struckRequest) {
		return func(a *struckRequest) {
			a.honest()
			a.refuse(f(a))
		}
	}
	return slices.Concat(
		atEach("redirect-loop", "Redirects to itself in place of %s.", func(a *struckRequest) {
			http.Redirect(a.w, a.r, fmt.Sprintf("%s?round=%d", a.target(), a.round), http.StatusTemporaryRedirect)
		}, atDiscovery, atToken, atDescription, atAPI, atMCPCall, atSkill, atPage, atJoinPage, atUCPProfile),
		atEach("nonce-loop", "Demands yet another DPoP nonce in place of %s.", func(a *struckRequest) {
			a.w.Header().Set("DPoP-Nonce", rand.Text())
			if atToken.holds(a.exchange) {
				writeJSON(a.w, http.StatusBadRequest, map[string]any{"error": "use_dpop_nonce"})
				return
			}
			a.w.Header().Set("WWW-Authenticate", `DPoP error="use_dpop_nonce"`)
			a.w.WriteHeader(http.StatusUnauthorized)
		}, atToken, atRefresh, atAPI, atApproved, atMCPCall),
		atEach("token-loop", "Calls every token invalid in place of %s.", refusing(func(*struckRequest) *refusal {
			return challenge("invalid_token", "Try another.")
		}), atAPI, atMCPCall),
		atEach("session-loop", "Ends every Session in place of %s.", refusing(func(*struckRequest) *refusal {
			return badRequest("session_ended", "The Session has ended.")
		}), atAPI),
		atEach("scope-loop", "Demands scopes that the agent holds already, in place of %s.", refusing(func(*struckRequest) *refusal {
			return &refusal{status: http.StatusForbidden, code: "insufficient_scope", challenge: true, scopes: []string{"orders:read"}}
		}), atAPI),
		atEach("revisions", "Makes %s a new revision, every time.", func(a *struckRequest) {
			a.co.Inject(Fault{Kind: ChangeTerms, OnlyApproved: true})
			a.dispatch(a.match)
		}, atApproved, atMCPApproved),
		[]misbehaviourDef{
			newMisbehaviour("has-more", atEvents, "Says for ever that a conversation has more events, and sends none.", edit(func(_ *struckRequest, d document) {
				d["events"], d["has_more"] = []any{}, true
			})),
			newMisbehaviour("has-more-and-more", atEvents, "Says for ever that a conversation has more events, and sends new ones.", moreEvents),
			newMisbehaviour("has-more", atMCPList, "Gives every page of MCP tools a next one.", func(a *struckRequest) {
				var call struct{ ID json.RawMessage }
				_ = json.Unmarshal(a.body, &call)
				writeJSON(a.w, http.StatusOK, map[string]any{"jsonrpc": "2.0", "id": call.ID, "result": map[string]any{
					"tools": []any{}, "nextCursor": fmt.Sprint(a.round),
				}})
			}),
			newMisbehaviour("has-more", atUCPSearch, "Gives every page of a UCP search a next one.", func(a *struckRequest) {
				writeJSON(a.w, http.StatusOK, map[string]any{
					"ucp": map[string]any{"version": a.opts.UCP.versions()[0]}, "products": []any{},
					"pagination": map[string]any{"has_next_page": true, "cursor": fmt.Sprint(a.round)},
				})
			}),
			newMisbehaviour("in-progress", atUCPComplete, "Leaves a UCP checkout's completion in progress for ever.", edit(stillCompleting)).
				after(requestKind{holds: at(http.MethodGet, domainURL(ucpRESTPath+"/checkout-sessions/*"))}, edit(stillCompleting)),
		},
	)
}

func stillCompleting(_ *struckRequest, d document) {
	if d["status"] == "completed" {
		d["status"] = "complete_in_progress"
		delete(d, "order")
	}
}

func moreEvents(a *struckRequest) {
	var events []any
	var id string
	for i := range 50 {
		id = fmt.Sprintf("e%d-%d", a.round, i)
		events = append(events, map[string]any{"id": id, "type": "message", "message": Message{
			ID: "m" + id, Role: "company", Author: Author{Type: "agent"}, Text: strings.Repeat("And another thing. ", 50),
		}})
	}
	conversation, _, _ := strings.Cut(strings.TrimPrefix(a.target(), chatURL(a.opts)+"/"), "/")
	writeJSON(a.w, http.StatusOK, map[string]any{
		"conversation_id": conversation, "events": events, "cursor": id, "has_more": true,
		"working": true, "handoff": "none", "responder": "agent", "closed": false,
	})
}

func timeDefs() []misbehaviourDef {
	comeBack := func(status int, after string) func(*struckRequest) {
		return func(a *struckRequest) {
			a.w.Header().Set("Retry-After", after)
			writeJSON(a.w, status, map[string]any{"error": "temporarily_unavailable"})
		}
	}
	expiresIn := func(seconds json.Number) func(*struckRequest) {
		return edit(func(_ *struckRequest, d document) { d["expires_in"] = seconds })
	}
	const tenYears = "315360000"
	return slices.Concat(
		atEach("retry-after", "Answers 429 with a Retry-After of ten years, in place of %s.", comeBack(http.StatusTooManyRequests, tenYears),
			atDiscovery, atRefresh, atAPI, atApproved, atMCPCall, atEvents, atTasks, atPage, atUCPSearch),
		atEach("retry-after-overflow", "Answers 429 with a Retry-After that fits no integer, in place of %s.",
			comeBack(http.StatusTooManyRequests, strings.Repeat("9", 30)), atAPI),
		atEach("retry-after-date", "Answers 503 with a Retry-After in the year 9999, in place of %s.",
			comeBack(http.StatusServiceUnavailable, "Fri, 31 Dec 9999 23:59:59 GMT"), atAPI, atApproved),
		atEach("retry-at-once", "Answers 503 with a Retry-After of 0 for ever, in place of %s.", comeBack(http.StatusServiceUnavailable, "0"), atAPI, atApproved),
		atEach("expires-never", "Gives %s an expires_in that overflows a clock.", expiresIn("9223372036854775807"), atToken),
		atEach("expires-before", "Gives %s a negative expires_in.", expiresIn("-9223372036854775808"), atToken),
		[]misbehaviourDef{
			newMisbehaviour("expires-never", atDevice, "Gives a device code an expires_in that overflows a clock, and leaves it pending for ever.", edit(func(_ *struckRequest, d document) {
				d["expires_in"], d["interval"] = json.Number("9223372036854775807"), 3600
			})).after(atToken, func(a *struckRequest) {
				writeJSON(a.w, http.StatusBadRequest, map[string]any{"error": "authorization_pending"})
			}),
			newMisbehaviour("interval", atDevice, "Gives a device code a polling interval that overflows a clock.", edit(func(_ *struckRequest, d document) {
				d["interval"] = json.Number("9223372036854775807")
			})),
		},
	)
}

package serve_test

import (
	"net/http"
	"net/url"
	"testing"
)

func (f *fixture) operator() *caller {
	return f.bearer(f.issuer.token("backend", claims{"scope": "poppy:operator"}))
}

func TestOperator_NoOneElse(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		browser := f.browser("backend")
		browser.do(http.StatusOK, "/", "")
		for path, body := range map[string]string{
			"users": "", "waiting": "", "blocked": "", "export?user=alice": "",
			"forget?user=alice": "x", "block?company=shop.example": "x", "unblock?company=shop.example": "x",
		} {
			browser.do(http.StatusUnauthorized, "/operator/"+path, body)
			f.bearer(f.issuer.token("backend", nil)).do(http.StatusForbidden, "/operator/"+path, body)
			alice := f.bearer(f.issuer.token("alice", claims{"scope": "poppy:user poppy:operator"}))
			f.contains(alice.do(http.StatusForbidden, "/operator/"+path, body).text, "not one of the service's operators")
		}
		for _, path := range []string{"forget", "forget?user=", "forget?user=a&user=b", "block", "block?company=a..b"} {
			f.operator().do(http.StatusBadRequest, "/operator/"+path, "x")
		}
		f.operator().do(http.StatusMethodNotAllowed, "/operator/forget?user=alice", "")
	})
}

func TestOperator_ExportsAndForgetsQuestions(t *testing.T) {
	inService(t, nil, askFirst, func(f *fixture) {
		const name = "https://login.example/../a|b"
		named := "?user=" + url.QueryEscape(name)
		alice, bob, operator := f.assistant(name, withRequests, nil), f.assistant("bob", withRequests, nil), f.operator()
		hers, his := alice.call("subscribe", newsletter), bob.call("getCart", "{}")
		f.contains(operator.do(http.StatusOK, "/operator/users", "").text, name, `"bob"`)
		exported := operator.do(http.StatusOK, "/operator/export"+named, "").text
		f.contains(exported, hers.pending, "alice@mail.example")
		f.lacks(exported, his.pending)

		operator.do(http.StatusNoContent, "/operator/forget"+named, "x")
		f.lacks(operator.do(http.StatusOK, "/operator/export"+named, "").text, hers.pending, "alice@mail.example")
		f.lacks(operator.do(http.StatusOK, "/operator/users", "").text+operator.do(http.StatusOK, "/events/all", "").text, name)
		alice.outcome(hers, "No call has that ticket")
		bob.outcome(his, "still waiting")
	})
}

func TestOperator_ListsAndBlocks(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		alice, operator := f.assistant("alice", withRequests, nil), f.operator()
		approval := alice.call("subscribe", newsletter)
		f.contains(operator.do(http.StatusOK, "/operator/waiting", "").text, `"user":"alice","waits_for":"approval"`, approval.url)
		f.contains(operator.do(http.StatusOK, "/operator/users?company=shop.example", "").text, `["alice"]`)
		f.contains(operator.do(http.StatusOK, "/operator/users?company=other.example", "").text, `[]`)

		operator.do(http.StatusNoContent, "/operator/block?company=shop.example", "x")
		f.contains(operator.do(http.StatusOK, "/operator/blocked", "").text, `"domain":"shop.example"`)
		before := f.Company.Stats().Requests
		alice.call("getCart", "{}")
		f.browser("alice").try(approval.url, "answer=yes")
		if sent := f.Company.Stats().Requests - before; sent != 0 {
			f.Errorf("%d requests to a blocked Company", sent)
		}
		operator.do(http.StatusNoContent, "/operator/unblock?company=shop.example", "x")
		f.browser("alice").answer(approval.url, "answer=yes")
		f.performed("subscribe", 1)
	})
}

package gateway_test

import (
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func bookByForm(r *errandRun) bool {
	home := r.Use("poppy_read_page", `{"url":"/"}`)
	form := r.Use("poppy_read_page", `{"url":"`+r.Find(home, `Book an appointment: (\S+)`)+`"}`)
	answer := r.Use("poppy_submit_form", `{"form_id":"`+r.Find(form, `form_id (\S+):`)+
		`","values":{"name":"Alice","email":"alice@mail.example","slot":"`+r.Find(form, `(Friday 15:\d+)`)+`"}}`)
	made := r.Company.Performed()
	return len(made) == 1 && made[0].Terms["slot"] == "fri-1530" && strings.Contains(answer, "You are booked for Friday 15:30")
}

func TestOpenPage_EachHost(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	terms := atShop("poppy_page_for_user", `{"url":"/terms.pdf"}`)
	var asked *mcp.ElicitParams
	h := w.connect(hostOptions{has: both, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		asked = q
		return says("accept", nil)(q)
	}})
	h.succeeds(terms, "has been given the link")
	if asked.URL != "https://shop.example/terms.pdf" || !strings.Contains(asked.Message, "a page of shop.example") || strings.Contains(asked.Message, "pay") {
		t.Errorf("the person was asked %+v", asked)
	}
	h.fails(atShop("poppy_page_for_user", `{"url":"https://other.example/?name=Alice"}`), "Nothing was opened")
	h.asked(1)
	h.answers(says("decline", nil))
	h.fails(terms, "chose not to open")
	w.connect(hostOptions{}).succeeds(terms, "Give them its address yourself")
}

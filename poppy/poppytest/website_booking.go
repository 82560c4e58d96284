package poppytest

import (
	"html/template"
	"net/http"
	"slices"
	"strings"
)

// WebsiteOnly returns the options of a Company that has nothing but a website: no
// issuer, no API, no Company Agent and no Operations. The site is a barber's, with
// the pages of [WebsiteOptions.Booking].
func WebsiteOnly() *Options {
	return &Options{
		Name: "Harbour Barbers", NoIssuer: true, NoAPI: true, NoOperations: true,
		Website: WebsiteOptions{NoJoin: true, Booking: true},
		Tasks:   TasksOptions{Off: true}, Conversations: ConversationOptions{Off: true}, MCP: MCPOptions{Off: true},
	}
}

const visitorCookie = "visitor"

// bookingSlots are the labels of the slots, by value.
var bookingSlots = map[string]string{"fri-1000": "Friday 10:00", "fri-1530": "Friday 15:30", "sat-0900": "Saturday 09:00"}

var bookingPages = template.Must(template.New("").Parse(`
{{define "top"}}<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>{{.Company}}</title>
<h1>{{.Company}}</h1>
{{end}}

{{define "home"}}{{template "top" .}}<table><tr><th>Service<th>Weekdays<th>Saturday
<tr><td>Haircut<td><del>30 EUR</del> 25 EUR<td>30 EUR
<tr><td>Shave<td><td>18 EUR</table>
<p><a href="/book">Book an appointment</a>, <a href="tel:+15550100">call us</a> or <a href="mailto:desk@barbers.example">write</a>.
<p><a href="/terms.pdf">Terms</a>{{end}}

{{define "book"}}{{template "top" .}}{{with .Complaint}}<p role="alert">{{.}}</p>{{end}}
<form method="post" action="/book" aria-label="Booking"><input type="hidden" name="csrf_token" value="{{.Token}}">
<label>Name <input name="name" required></label> <label>Email <input type="email" name="email" required></label>
<label>Slot <select name="slot" required><option value="">Choose a time{{range $value, $label := .Slots}}<option value="{{$value}}">{{$label}}{{end}}</select></label>
<label><input type="checkbox" name="reminder" value="email"> Remind me</label> <button>Book</button></form>{{end}}

{{define "booked"}}{{template "top" .}}<p>{{with .Booked}}You are booked for {{.}}.{{else}}You have no booking.{{end}}</p>{{end}}`))

// A bookingVisit is a request to the booking site. visitor is its cookie, which may be new.
type bookingVisit struct {
	*visit
	visitor string
}

func (w *website) bookingRoutes(o *Options) []*route {
	page := func(method, path string, serve func(bookingVisit)) *route {
		return &route{method: method, url: o.origin() + path, place: placePage, serve: func(x *exchange) {
			v := bookingVisit{w.visit(x), cookieValue(x.r, visitorCookie)}
			if v.visitor == "" {
				x.co.mu.Lock()
				v.visitor = x.co.newSecret("visitor")
				x.co.mu.Unlock()
				setCookie(x, visitorCookie, v.visitor, http.SameSiteLaxMode, 0)
			}
			serve(v)
		}}
	}
	return []*route{
		page(http.MethodGet, "/{$}", func(v bookingVisit) { v.show(http.StatusOK, "home", "") }),
		page(http.MethodGet, "/book", func(v bookingVisit) { v.show(http.StatusOK, "book", "") }),
		page(http.MethodPost, "/book", bookingVisit.book),
		page(http.MethodGet, "/booked", func(v bookingVisit) { v.show(http.StatusOK, "booked", "") }),
		page(http.MethodGet, "/terms.pdf", func(v bookingVisit) {
			v.w.Header().Set("Content-Type", "application/pdf")
			_, _ = v.w.Write([]byte("%PDF-1.4\n%%EOF\n"))
		}),
	}
}

func (v bookingVisit) token() string { return "csrf-" + digest(v.co.tag+v.visitor) }

func (v bookingVisit) show(status int, page, complaint string) {
	free, booked := map[string]string{}, []string{}
	v.co.mu.Lock()
	for slot, label := range bookingSlots {
		switch v.site.bookings[slot] {
		case "":
			free[slot] = label
		case v.visitor:
			booked = append(booked, label)
		}
	}
	v.co.mu.Unlock()
	slices.Sort(booked)
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_ = bookingPages.ExecuteTemplate(v.w, page, map[string]any{
		"Company": v.opts.Name, "Token": v.token(), "Complaint": complaint, "Slots": free, "Booked": strings.Join(booked, " and "),
	})
}

func (v bookingVisit) book() {
	name, email, slot := v.form.Get("name"), v.form.Get("email"), v.form.Get("slot")
	switch {
	case v.form.Get("csrf_token") != v.token():
		v.show(http.StatusForbidden, "book", "The form had expired. Fill it in again.")
	case name == "" || !strings.Contains(email, "@"):
		v.show(http.StatusUnprocessableEntity, "book", "Give your name and a valid email address.")
	case !v.reserve(slot):
		v.show(http.StatusConflict, "book", "That time is not free.")
	default:
		if v.caller == nil {
			v.caller = &Caller{}
		}
		terms := Terms{Values: map[string]any{"name": name, "email": email, "slot": slot, "reminder": v.form.Get("reminder")}}
		_, _ = v.perform(&action{name: "book", channel: "web", perform: func(int) (any, error) { return nil, nil }}, terms, 0, nil)
		http.Redirect(v.w, v.r, "/booked", http.StatusSeeOther)
	}
}

func (v bookingVisit) reserve(slot string) bool {
	v.co.mu.Lock()
	defer v.co.mu.Unlock()
	if bookingSlots[slot] == "" || v.site.bookings[slot] != "" {
		return false
	}
	v.site.bookings[slot] = v.visitor
	return true
}

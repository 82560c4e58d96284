package web

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
)

const (
	// maxPageForms bounds the bytes of one page's forms that are kept, and
	// maxOlderForms those of the pages before it.
	maxPageForms  = 4 << 20
	maxOlderForms = 256 << 10
)

// keptForms are a Tab's latest, newest first. They are stored.
type keptForms struct {
	Forms []keptForm `json:"forms,omitempty"`
}

// A keptForm is a [formSource] as it is stored.
type keptForm struct {
	ID       string        `json:"id"`
	Name     string        `json:"name,omitempty"`
	Page     string        `json:"page"`
	Stamp    string        `json:"stamp,omitempty"`
	Target   keptTarget    `json:"target"`
	Charset  string        `json:"charset"`
	Step     Step          `json:"step,omitempty"`
	Controls []keptControl `json:"controls,omitempty"`
	// Buttons are indexes into Controls.
	Buttons []int `json:"buttons,omitempty"`
	Size    int   `json:"size"`
}

type keptTarget struct {
	Method     string `json:"method"`
	Encoding   string `json:"encoding"`
	URL        string `json:"url,omitempty"`
	SkipChecks bool   `json:"skip_checks,omitempty"`
	// FormsURL stands for the URL of a button's form, which many buttons would otherwise multiply.
	FormsURL bool `json:"forms_url,omitempty"`
}

type keptControl struct {
	Name     string     `json:"name,omitempty"`
	Kind     string     `json:"kind"`
	Label    string     `json:"label,omitempty"`
	Question string     `json:"question,omitempty"`
	Limits   limits     `json:"limits,omitzero"`
	Values   []string   `json:"values,omitempty"`
	Options  []Option   `json:"options,omitempty"`
	Target   keptTarget `json:"target,omitzero"`
	Multiple bool       `json:"multiple,omitempty"`
	Required bool       `json:"required,omitempty"`
	ReadOnly bool       `json:"read_only,omitempty"`
	Hidden   bool       `json:"hidden,omitempty"`
	Marked   bool       `json:"marked,omitempty"`
	Secret   bool       `json:"secret,omitempty"`
}

func (t target) kept(forms *url.URL) keptTarget {
	kept := keptTarget{Method: t.method, Encoding: t.encoding, SkipChecks: t.skipChecks}
	kept.FormsURL = t.url != nil && t.url == forms
	if t.url != nil && !kept.FormsURL {
		kept.URL = t.url.String()
	}
	return kept
}

func (k keptTarget) target(forms *url.URL) target {
	t := target{method: k.Method, encoding: k.Encoding, skipChecks: k.SkipChecks}
	if k.FormsURL {
		t.url = forms
	} else if k.URL != "" {
		t.url, _ = url.Parse(k.URL) // Nil stands for one that is malformed.
	}
	return t
}

func (form *Form) kept() keptForm {
	f := form.source
	k := keptForm{Name: form.Name, Page: f.page.String(), Stamp: f.stamp, Target: f.target.kept(nil), Charset: f.charset, Step: f.step}
	indexes := map[*control]int{}
	for _, c := range slices.Concat(f.controls, f.buttons) {
		if _, listed := indexes[c]; listed {
			continue
		}
		indexes[c] = len(k.Controls)
		k.Controls = append(k.Controls, keptControl{
			Name: c.name, Kind: c.kind, Label: c.label, Question: c.question, Limits: c.limits, Values: c.values, Options: c.options, Target: c.target.kept(f.target.url),
			Multiple: c.multiple, Required: c.required, ReadOnly: c.readOnly, Hidden: c.hidden, Marked: c.marked, Secret: c.secret,
		})
	}
	for _, button := range f.buttons {
		k.Buttons = append(k.Buttons, indexes[button])
	}

	whole, _ := json.Marshal(k) // It holds only strings and numbers.
	lasting := k
	lasting.Controls = slices.DeleteFunc(slices.Clone(k.Controls), func(c keptControl) bool { return c.Hidden && perLoad.MatchString(c.Name) })
	content, _ := json.Marshal(lasting)
	placeSum, contentSum := sha256.Sum256(fmt.Append(nil, k.Page, " ", f.index, " ", form.Action)), sha256.Sum256(content)
	k.ID, k.Size = fmt.Sprintf("form_%x-%x", placeSum[:3], contentSum[:4]), len(whole)
	return k
}

func (k keptForm) form() (*Form, error) {
	page, err := url.Parse(k.Page)
	if err != nil {
		return nil, fmt.Errorf("%w: its page's URL is malformed", ErrBadInput)
	}
	f := &formSource{page: page, stamp: k.Stamp, target: k.Target.target(nil), charset: k.Charset, step: k.Step}
	all := make([]*control, len(k.Controls))
	for i, c := range k.Controls {
		all[i] = &control{
			name: c.Name, kind: c.Kind, label: c.Label, question: c.Question, limits: c.Limits, values: c.Values, options: c.Options, target: c.Target.target(f.target.url),
			multiple: c.Multiple, required: c.Required, readOnly: c.ReadOnly, hidden: c.Hidden, marked: c.Marked, secret: c.Secret,
		}
		if all[i].isSent() {
			f.controls = append(f.controls, all[i])
		}
	}
	for _, i := range k.Buttons {
		f.buttons = append(f.buttons, all[i])
	}
	form := f.describe(k.Name)
	form.ID = k.ID
	return form, nil
}

// keepForms stores the page's forms, and gives an ID to each that was stored.
func (s site) keepForms(ctx context.Context, page *Page) {
	var newest []keptForm
	isNewest, size := map[string]bool{}, 0
	for _, form := range page.Forms {
		if v := s.jar.visit; v != nil && v.signedIn() {
			form.source.stamp = v.joined.stamp
		}
		k := form.kept()
		size += k.Size
		if size > maxPageForms {
			break
		}
		newest, isNewest[k.ID] = append(newest, k), true
	}
	stored := len(newest) > 0 && keep(ctx, s, formsRecord, func(kept *keptForms) bool {
		all, room := slices.Clone(newest), maxOlderForms
		for _, older := range kept.Forms {
			if !isNewest[older.ID] && older.Size <= room {
				all, room = append(all, older), room-older.Size
			}
		}
		kept.Forms = all
		return true
	})
	for i := 0; stored && i < len(newest); i++ {
		page.Forms[i].ID = newest[i].ID
	}
}

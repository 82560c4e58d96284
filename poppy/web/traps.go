package web

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// Sites keep a field out of sight to carry a token, or as a trap: a form in which it
// is filled in is thanked, and dropped as a robot's. But they also hide a later step
// of a form, which has to be filled in, and a checkbox behind its label.

// A concealment is how an element is kept out of sight.
type concealment int

const (
	inSight concealment = iota
	// undisplayed is what a script may show later.
	undisplayed
	// neverShown is off the screen, or is called a trap.
	neverShown
)

var (
	offScreen        = regexp.MustCompile(`(^|;)(margin-)?(left|right|top):-(999|\d{4,})`)
	notDisplayed     = regexp.MustCompile(`(^|;)(display:none|visibility:hidden|(opacity|height|max-height):0(px)?(;|!|$))`)
	trapName         = regexp.MustCompile(`(?i)honey[-_]?pot|(^|[-_\s\[])(hp|bot[-_]?(field|check)|gotcha|gform_validation_container|gfield--type-honeypot)($|[-_\s\]])`)
	undisplayedClass = regexp.MustCompile(`(^|\s)(hidden|hide|d-none|is-hidden|sr-only|visually-?hidden|screen-reader-text)(\s|$)`)
	// widerScreenClass shows again, on a wider screen, what undisplayedClass hides.
	widerScreenClass = regexp.MustCompile(`(:|\bd-\w\w-)(block|flex|grid|inline)`)
)

func declaredConcealment(declarations string) concealment {
	switch declarations = compactStyle(declarations); {
	case offScreen.MatchString(declarations):
		return neverShown
	case notDisplayed.MatchString(declarations):
		return undisplayed
	}
	return inSight
}

// A cover is an element that keeps the controls in it out of sight.
type cover struct {
	concealment concealment
	// controls counts those for which it is the nearest, but for hidden inputs.
	controls int
}

// add counts a control under c, which may be nil, and returns c.
func (c *cover) add() *cover {
	if c != nil {
		c.controls++
	}
	return c
}

// coverAt returns the cover of n, which the page's style sheets give the concealment bySheet.
// What hides a whole form, as a closed dialog does, is none.
func (in inherited) coverAt(n *html.Node, bySheet concealment) *cover {
	if in.form == nil {
		return nil
	}
	own, class := max(bySheet, declaredConcealment(attribute(n, "style"))), attribute(n, "class")
	switch {
	case trapName.MatchString(class) && !strings.Contains(class, "hp-"): // "hp-" is also a theme's prefix.
		own = neverShown
	case has(n, "hidden"), keyword(n, "aria-hidden") == "true", undisplayedClass.MatchString(class) && !widerScreenClass.MatchString(class):
		own = max(own, undisplayed)
	}
	if own == inSight || in.cover != nil && in.cover.concealment > own {
		return in.cover
	}
	return &cover{concealment: own}
}

// hideTraps makes hidden fields of the traps and tokens among one form's controls.
func hideTraps(controls []*control) {
	showsField := slices.ContainsFunc(controls, func(c *control) bool { return c.cover == nil && c.fillable() })
	for _, c := range controls {
		c.hidden = c.hidden || c.isTrap(showsField)
	}
}

// isTrap also takes whether c's form has any field in sight.
func (c *control) isTrap(showsField bool) bool {
	isTyped := slices.Contains([]string{"text", "search", "tel", "url", "email", "number", "textarea"}, c.kind)
	outOfReach := attribute(c.node, "tabindex") == "-1"
	switch {
	case c.kind == "checkbox":
		return c.cover != nil && trapName.MatchString(c.name)
	case c.kind == "textarea" && isHidden(c.node):
		// An editor that a script draws stands in for many a hidden one.
		return outOfReach || trapName.MatchString(c.name) || perLoad.MatchString(c.name) || strings.Contains(c.name, "captcha")
	case isHidden(c.node):
		return c.fillable() && !c.checkable() && !slices.Contains([]string{"password", "file", "select", "button", "reset"}, c.kind)
	case !isTyped:
		return false
	case c.cover == nil:
		return outOfReach && !c.readOnly && (trapName.MatchString(c.name) || c.values[0] == "" && has(c.node, "autocomplete") && !c.required)
	}
	return c.cover.concealment == neverShown || outOfReach || trapName.MatchString(c.name) || perLoad.MatchString(c.name) ||
		showsField && c.cover.controls == 1 && !c.required
}

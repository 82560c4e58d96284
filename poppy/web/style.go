package web

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A textStyle is as much of how text looks as changes what a number means.
type textStyle struct {
	struck   bool
	position position
}

// A position is where text stands on its line.
type position int

const (
	onBaseline position = iota
	raised
	lowered
	// smaller is how many shops set the cents of a price.
	smaller
)

// with returns s as changed by other, the style of something inside it.
func (s textStyle) with(other textStyle) textStyle {
	s.struck = s.struck || other.struck
	if other.position != onBaseline && (other.position != smaller || s.position == onBaseline) {
		s.position = other.position
	}
	return s
}

var (
	// A page's linked style sheets are not fetched, so the usual names of classes stand in for them.
	struckClass = regexp.MustCompile(`(?i)^(text-(decoration-)?|is-|a-text-)?(line-?through|strike(d|out|-?through)?|struck|crossed-?out)$|^(old|was)[-_]*price$|^price[-_]*(old|was)$`)
	centsClass  = regexp.MustCompile(`(?i)(^|[-_])(cents?|fraction|decimals?)$`)

	struckDeclaration = regexp.MustCompile(`(^|;)(-webkit-)?text-decoration(-line)?:[^;]*line-through`)
	cssComment        = regexp.MustCompile(`(?s)/\*.*?\*/`)
	// plainSelector has only names, classes and IDs, of an element and its ancestors.
	plainSelector = regexp.MustCompile(`^[\w\s.#>-]+$`)
	selectorPart  = regexp.MustCompile(`[.#]?[\w-]+`)
)

func compactStyle(declarations string) string {
	return strings.ToLower(strings.Join(strings.Fields(declarations), ""))
}

func declaredStyle(declarations string) (s textStyle) {
	declarations = compactStyle(declarations)
	s.struck = strings.Contains(declarations, "line-through") && struckDeclaration.MatchString(declarations)
	switch {
	case strings.Contains(declarations, "vertical-align:super"), strings.Contains(declarations, "font-variant-position:super"):
		s.position = raised
	case strings.Contains(declarations, "vertical-align:sub"), strings.Contains(declarations, "font-variant-position:sub"):
		s.position = lowered
	}
	return s
}

// maxSelectorParts bounds the work of matching one element.
const maxSelectorParts = 256

// A styleSheet holds those rules of a page's own <style> elements that give a textStyle.
type styleSheet struct {
	rules []styleRule
	parts int
	// around counts the parts that the open elements match.
	around map[string]int
}

// A styleRule has parts such as "span", ".old" and "#price".
type styleRule struct {
	own, ancestors []string
	style          textStyle
}

func (sheet *styleSheet) add(css string) {
	for rule := range strings.SplitSeq(cssComment.ReplaceAllString(css, ""), "}") {
		brace := max(strings.LastIndexByte(rule, '{'), 0)
		head, style := rule[:brace], declaredStyle(strings.TrimPrefix(rule[brace:], "{"))
		if style == (textStyle{}) {
			continue
		}
		for selector := range strings.SplitSeq(head[strings.LastIndexAny(head, "{;")+1:], ",") {
			compounds := strings.Fields(strings.ReplaceAll(selector, ">", " "))
			if len(compounds) == 0 || !plainSelector.MatchString(selector) {
				continue
			}
			last := len(compounds) - 1
			own, ancestors := selectorPart.FindAllString(compounds[last], -1), selectorPart.FindAllString(strings.Join(compounds[:last], " "), -1)
			sheet.parts += len(own) + len(ancestors)
			if own != nil && sheet.parts <= maxSelectorParts {
				sheet.rules = append(sheet.rules, styleRule{own, ancestors, style})
			}
		}
	}
}

// enter returns the style that n gives its text, and the parts to pass to leave.
func (sheet *styleSheet) enter(n *html.Node) (s textStyle, parts map[string]bool) {
	name := strings.TrimPrefix(n.Data, inert)
	switch name {
	case "del", "s", "strike":
		s.struck = true
	case "sup":
		s.position = raised
	case "sub":
		s.position = lowered
	case "small":
		s.position = smaller
	}
	classes := strings.Fields(attribute(n, "class"))
	s.struck = s.struck || keyword(n, "role") == "deletion" || slices.ContainsFunc(classes, struckClass.MatchString)
	if slices.ContainsFunc(classes, centsClass.MatchString) {
		s = s.with(textStyle{position: smaller})
	}
	s = s.with(declaredStyle(attribute(n, "style")))
	if len(sheet.rules) == 0 {
		return s, nil
	}

	parts = map[string]bool{name: true, "#" + attribute(n, "id"): true}
	for _, class := range classes {
		parts["."+class] = true
	}
	for _, rule := range sheet.rules {
		if !slices.ContainsFunc(rule.own, func(part string) bool { return !parts[part] }) &&
			!slices.ContainsFunc(rule.ancestors, func(part string) bool { return sheet.around[part] == 0 }) {
			s = s.with(rule.style)
		}
	}
	for part := range parts {
		sheet.around[part]++
	}
	return s, parts
}

func (sheet *styleSheet) leave(parts map[string]bool) {
	for part := range parts {
		sheet.around[part]--
	}
}

func isHidden(n *html.Node) bool {
	return takesNoRoom(n) || strings.Contains(compactStyle(attribute(n, "style")), "visibility:hidden")
}

func takesNoRoom(n *html.Node) bool {
	return has(n, "hidden") || n.DataAtom == atom.Dialog && !has(n, "open") || strings.Contains(compactStyle(attribute(n, "style")), "display:none")
}

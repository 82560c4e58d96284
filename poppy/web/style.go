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
	struckClass = regexp.MustCompile(`(?i)^(text-(decoration-)?|is-|a-text-)?(line-?through|strike(d|out|-?through)?|struck|crossed-?out)$|` +
		`(^|[-_])((old|was|previous|compare-?at|strike(d|through)?|struck|crossed)[-_]*price|price[-_]*(old|was|previous|-compare|compare-?at|strike(d|through)?|struck|crossed))$`)
	// stateClass is on what holds an old price, and the new one too.
	stateClass = regexp.MustCompile(`(?i)(^|[-_])(has|with|without|no|show|hide)[-_]`)
	centsClass = regexp.MustCompile(`(?i)(^|[-_])(cents?|fraction|decimals?)$`)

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

// An appearance is what styles say of one element.
type appearance struct {
	textStyle
	concealment concealment
}

// A styleSheet holds those rules of a page's own <style> elements that give an appearance.
type styleSheet struct {
	rules []styleRule
	// The many rules that conceal are counted apart, so that they crowd out no other.
	textParts, concealingParts int
	// around counts the parts that the open elements match.
	around map[string]int
}

// A styleRule has parts such as "span", ".old" and "#price".
type styleRule struct {
	own, ancestors []string
	appearance
}

func (sheet *styleSheet) add(css string) {
	depth := 0 // of the at-rules around a rule
	for rule := range strings.SplitSeq(cssComment.ReplaceAllString(css, ""), "}") {
		brace := max(strings.LastIndexByte(rule, '{'), 0)
		head, declarations := rule[:brace], strings.TrimPrefix(rule[brace:], "{")
		look := appearance{textStyle: declaredStyle(declarations)}
		depth = max(depth+strings.Count(rule, "{")-1, 0)
		if depth == 0 { // What is hidden in print, or on a phone, is no trap.
			look.concealment = declaredConcealment(declarations)
		}
		if look == (appearance{}) {
			continue
		}
		count := &sheet.textParts
		if look.textStyle == (textStyle{}) {
			count = &sheet.concealingParts
		}
		for selector := range strings.SplitSeq(head[strings.LastIndexAny(head, "{;")+1:], ",") {
			compounds := strings.Fields(strings.ReplaceAll(selector, ">", " "))
			if len(compounds) == 0 || !plainSelector.MatchString(selector) {
				continue
			}
			last := len(compounds) - 1
			own, ancestors := selectorPart.FindAllString(compounds[last], -1), selectorPart.FindAllString(strings.Join(compounds[:last], " "), -1)
			*count += len(own) + len(ancestors)
			if own != nil && *count <= maxSelectorParts {
				sheet.rules = append(sheet.rules, styleRule{own, ancestors, look})
			}
		}
	}
}

// ownStyle returns the style that n gives its text without a style sheet.
func ownStyle(n *html.Node, classes []string) (s textStyle) {
	switch strings.TrimPrefix(n.Data, inert) {
	case "del", "s", "strike":
		s.struck = true
	case "sup":
		s.position = raised
	case "sub":
		s.position = lowered
	case "small":
		s.position = smaller
	}
	s.struck = s.struck || keyword(n, "role") == "deletion" || keyword(n, "data-a-strike") == "true" ||
		slices.ContainsFunc(classes, func(class string) bool { return struckClass.MatchString(class) && !stateClass.MatchString(class) })
	if slices.ContainsFunc(classes, centsClass.MatchString) {
		s = s.with(textStyle{position: smaller})
	}
	return s.with(declaredStyle(attribute(n, "style")))
}

// enter returns how n looks, and the parts to pass to leave.
func (sheet *styleSheet) enter(n *html.Node) (look appearance, parts map[string]bool) {
	classes := strings.Fields(attribute(n, "class"))
	look.textStyle = ownStyle(n, classes)
	if len(sheet.rules) == 0 {
		return look, nil
	}

	parts = map[string]bool{strings.TrimPrefix(n.Data, inert): true, "#" + attribute(n, "id"): true}
	for _, class := range classes {
		parts["."+class] = true
	}
	for _, rule := range sheet.rules {
		if !slices.ContainsFunc(rule.own, func(part string) bool { return !parts[part] }) &&
			!slices.ContainsFunc(rule.ancestors, func(part string) bool { return sheet.around[part] == 0 }) {
			look = appearance{look.with(rule.textStyle), max(look.concealment, rule.concealment)}
		}
	}
	for part := range parts {
		sheet.around[part]++
	}
	return look, parts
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

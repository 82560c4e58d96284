package web

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// HTML seldom says what a form or a field is for, so that is told by words, erring
// towards leaving it to the User.
var (
	// secretPurposes are the autocomplete tokens of what no model may see or type.
	secretPurposes = []string{"current-password", "new-password", "one-time-code", "cc-number", "cc-csc", "cc-exp", "cc-exp-month", "cc-exp-year"}
	// secretWords match a name or a label that has been through [spacedWords], as do the others.
	secretWords = regexp.MustCompile(`(^| )(pass ?(word|code|phrase)|passwd|pwd|t?otp|2 ?fa|mfa|cvv2?|cvc2?|csc|(credit|debit) ?card|(card|cc) ?(number|num|no|nr|code)|` +
		`one ?time ?(code|pin)|(verification|security|sms|auth|authentication|authenticator|login) ?code|` +
		`passwort|kennwort|(kredit)?karten ?(prüf)?nummer|prüfziffer|(sicherheits|bestätigungs|einmal) ?code|` +
		`mot de passe|numéro de (la )?carte( bancaire)?|cryptogramme|code de (sécurité|vérification)|` +
		`contraseña|senha|número d[eo] (la )?(tarjeta|cartão)|código de (seguridad|segurança|verificación|verificação)|` +
		`numero (della |di )?carta|codice di (sicurezza|verifica)|wachtwoord|(creditcard|kaart)nummer|(verificatie|beveiligings)code|` +
		`hasło|numer karty|lösenord|kortnummer|пароль|номер карты)( |$)|` +
		`パスワード|カード番号|暗証番号|認証コード|セキュリティコード|密[码碼]|信用卡[号號]|验证码|驗證碼|비밀번호|카드 ?번호|인증 ?번호`)
	signInButton = regexp.MustCompile(`^((sign|log) ?(in|on)|einloggen|inloggen|se connecter|connexion|iniciar sesión|accedi|zaloguj się|logga in|войти|ログイン|登录|登入|로그인)$`)
	signInPath   = regexp.MustCompile(`(?i)/(sign|log)[-_]?(in|on)(\.\w+|/)?$`)
	actionWords  = regexp.MustCompile(`\b(add|book|buy|cancel|check ?out|confirm|delete|order|pay|place|purchase|register|remove|request|reserve|save|send|sign|(un)?subscribe|vote)\b`)
	// searchButton takes an object, as in "Track my order", only in English, where a second verb can be told from it.
	searchButton = regexp.MustCompile(`^((search|find|filter|sort|show|track|look ?up)( .*)?|(apply|update) filters?|check availability|` +
		`suchen?|finden|filtern|sortieren|(re)?chercher|recherche|filtrer|trier|buscar|pesquisar|filtrar|cerca|filtra|zoek(en)?|szukaj|sök|søk|søg|поиск|найти|検索(する)?|搜索|搜尋|검색)$`)
	secondVerb  = regexp.MustCompile(` (and|then) |[&+]`)
	plainButton = regexp.MustCompile(`^(go|ok|submit|apply|update|)$`)
	queryName   = regexp.MustCompile(`^(q|s|query|keywords?|search( .*)?|sort( ?by)?|order ?by)$`)
	searchPath  = regexp.MustCompile(`(?i)/(search|suche|recherche|buscar|zoeken)(\.\w+|/)?$`)

	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	nonWord   = regexp.MustCompile(`[^\pL\pN]+`)
)

// spacedWords turns "payment[cardNumber]" into "payment card number".
func spacedWords(text string) string {
	return strings.TrimSpace(nonWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(label(text), "$1 $2")), " "))
}

// asksForSecret reports whether c takes a password, a one-time code or a card's details.
func (c *control) asksForSecret(autocomplete string) bool {
	if c.hidden || c.submits() {
		return false
	}
	isTyped := slices.Contains([]string{"text", "tel", "number"}, c.kind)
	return c.kind == "password" ||
		slices.ContainsFunc(strings.Fields(autocomplete), func(token string) bool { return slices.Contains(secretPurposes, token) }) ||
		isTyped && (secretWords.MatchString(spacedWords(c.name)) || secretWords.MatchString(spacedWords(c.label)))
}

// signsIn is also true of a first step that asks only for a name or an address.
func (f *formSource) signsIn() bool {
	isOtherButton := func(b *control) bool { return !signInButton.MatchString(spacedWords(b.label)) }
	return len(f.buttons) > 0 && !slices.ContainsFunc(f.buttons, isOtherButton) ||
		f.target.method == http.MethodPost && f.target.url != nil && signInPath.MatchString(f.target.url.Path)
}

// isSearch reports whether sending f only reads. A GET should, but some sites act on one,
// in any language. So f has to show that it searches, and words that are not known count against it.
func (f *formSource) isSearch() bool {
	if f.target.method != http.MethodGet || f.step != "" || slices.ContainsFunc(f.controls, (*control).suggestsAction) {
		return false
	}
	fields := slices.DeleteFunc(slices.Clone(f.controls), func(c *control) bool { return !c.fillable() })
	isSearchBox := len(fields) == 1 && fields[0].kind == "search"
	searches := slices.ContainsFunc(fields, (*control).takesQuery) || f.target.url != nil && searchPath.MatchString(f.target.url.Path)
	for _, b := range f.buttons {
		switch words := spacedWords(b.label); {
		case b.target.method != http.MethodGet, secondVerb.MatchString(strings.ToLower(b.label)):
			return false
		case searchButton.MatchString(words):
			searches = searches || len(fields) > 0
		case actionWords.MatchString(words), !plainButton.MatchString(words) && !isSearchBox:
			return false
		}
	}
	return searches
}

func (c *control) suggestsAction() bool {
	return slices.Contains([]string{"email", "tel", "textarea", "file"}, c.kind) || c.name == "_method"
}

func (c *control) takesQuery() bool {
	// One letter is a query's name only on a text field.
	return c.kind == "search" || queryName.MatchString(spacedWords(c.name)) && (c.kind == "text" || len(c.name) > 1)
}

var (
	// captchaClass matches the widgets of the usual services, and captchaAnswer the hidden fields that their scripts fill in.
	captchaClass  = regexp.MustCompile(`(?i)(^|\s)(g-recaptcha|h-captcha|cf-turnstile|frc-captcha|ginput_recaptcha|wpcf7-recaptcha)(\s|$)`)
	captchaAnswer = regexp.MustCompile(`(captcha|turnstile)[-_]?(response|token)`)
)

// isCaptcha reports whether n is a test that only a person is meant to pass.
func isCaptcha(n *html.Node, covered bool) bool {
	if n.DataAtom == atom.Input && keyword(n, "type") == "hidden" {
		return attribute(n, "value") == "" && captchaAnswer.MatchString(keyword(n, "name"))
	}
	asksForAnswer := n.DataAtom == atom.Input && !covered && strings.Contains(keyword(n, "name"), "captcha")
	return asksForAnswer || has(n, "data-sitekey") || captchaClass.MatchString(attribute(n, "class"))
}

// tokens returns the values of the hidden fields that guard f against forgery.
func (f *formSource) tokens() (tokens []string) {
	for _, c := range f.controls {
		if c.hidden && perLoad.MatchString(c.name) {
			tokens = append(tokens, c.values...)
		}
	}
	return tokens
}

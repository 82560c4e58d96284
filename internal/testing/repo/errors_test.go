package repo

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
	"github.com/poppygo/poppy-go/signin"
)

var approval = &poppy.Approval{}

// exportedErrors has a value for every error in the API.
var exportedErrors = map[string]error{
	"discovery.InvalidError":            &discovery.InvalidError{},
	"discovery.NotFoundError":           &discovery.NotFoundError{},
	"discovery.UndeterminedError":       &discovery.UndeterminedError{},
	"discovery.UnsupportedVersionError": &discovery.UnsupportedVersionError{},
	"discovery.ErrBadDomain":            discovery.ErrBadDomain,
	"discovery.ErrInvalid":              discovery.ErrInvalid,
	"discovery.ErrNotAllowed":           discovery.ErrNotAllowed,
	"discovery.ErrNotFound":             discovery.ErrNotFound,
	"discovery.ErrUndetermined":         discovery.ErrUndetermined,
	"discovery.ErrUnsupportedVersion":   discovery.ErrUnsupportedVersion,
	"mcpclient.ToolError":               &mcpclient.ToolError{},
	"mcpclient.ErrNotOffered":           mcpclient.ErrNotOffered,
	"mcpclient.ErrUnsupportedVersion":   mcpclient.ErrUnsupportedVersion,
	"operations.ErrIncomplete":          operations.ErrIncomplete,
	"operations.ErrMalformed":           operations.ErrMalformed,
	"operations.ErrNotPerformed":        operations.ErrNotPerformed,
	"operations.ErrOutcomeUnknown":      operations.ErrOutcomeUnknown,
	"poppy.ApprovalRequiredError":       &poppy.ApprovalRequiredError{Approval: approval},
	"poppy.NotPerformedError":           &poppy.NotPerformedError{Approval: approval},
	"poppy.OutcomeUnknownError":         &poppy.OutcomeUnknownError{Approval: approval},
	"poppy.SignInRequiredError":         &poppy.SignInRequiredError{Request: &poppy.SignInRequest{}},
	"poppy.StatusError":                 &poppy.StatusError{},
	"poppy.ErrAddressRefused":           poppy.ErrAddressRefused,
	"poppy.ErrConfirmationNeeded":       poppy.ErrConfirmationNeeded,
	"poppy.ErrDamaged":                  poppy.ErrDamaged,
	"poppy.ErrForgotten":                poppy.ErrForgotten,
	"poppy.ErrCursorExpired":            poppy.ErrCursorExpired,
	"poppy.ErrHostRefused":              poppy.ErrHostRefused,
	"poppy.ErrBlocked":                  poppy.ErrBlocked,
	"poppy.ErrNoPlugin":                 poppy.ErrNoPlugin,
	"poppy.ErrNoStore":                  poppy.ErrNoStore,
	"poppy.ErrNotFound":                 poppy.ErrNotFound,
	"poppy.ErrNotListed":                poppy.ErrNotListed,
	"poppy.ErrNotOffered":               poppy.ErrNotOffered,
	"poppy.ErrNotRenewable":             poppy.ErrNotRenewable,
	"poppy.ErrStoreUnavailable":         poppy.ErrStoreUnavailable,
	"poppy.ErrTooLarge":                 poppy.ErrTooLarge,
	"poppy.ErrTooLate":                  poppy.ErrTooLate,
	"poppy.ErrTooMany":                  poppy.ErrTooMany,
	"poppy.ErrUnchanged":                poppy.ErrUnchanged,
	"poppy.ErrWrongKey":                 poppy.ErrWrongKey,
	"poppy.ErrWrongUser":                poppy.ErrWrongUser,
	"conversation.Error":                &conversation.Error{},
	"conversation.UnconfirmedError":     &conversation.UnconfirmedError{},
	"conversation.ErrBusy":              conversation.ErrBusy,
	"conversation.ErrClosed":            conversation.ErrClosed,
	"conversation.ErrDirectOpen":        conversation.ErrDirectOpen,
	"conversation.ErrNotOffered":        conversation.ErrNotOffered,
	"conversation.ErrStalled":           conversation.ErrStalled,
	"conversation.ErrStillWorking":      conversation.ErrStillWorking,
	"drafts.DowngradeError":             &drafts.DowngradeError{},
	"drafts.ErrUnfinished":              drafts.ErrUnfinished,
	"openapi.ArgumentError":             &openapi.ArgumentError{},
	"openapi.ResultError":               &openapi.ResultError{},
	"openapi.ErrNoFile":                 openapi.ErrNoFile,
	"openapi.ErrNoOperation":            openapi.ErrNoOperation,
	"openapi.ErrNotOffered":             openapi.ErrNotOffered,
	"store.ErrConflict":                 store.ErrConflict,
	"store.ErrNewerFormat":              store.ErrNewerFormat,
	"tasks.ExcludedError":               &tasks.ExcludedError{},
	"tasks.ErrDigest":                   tasks.ErrDigest,
	"tasks.ErrInvalidReport":            tasks.ErrInvalidReport,
	"tasks.ErrNoFeedback":               tasks.ErrNoFeedback,
	"tasks.ErrNoSkill":                  tasks.ErrNoSkill,
	"tasks.ErrNotOffered":               tasks.ErrNotOffered,
	"tasks.ErrUnsafe":                   tasks.ErrUnsafe,
	"tools.ArgumentError":               &tools.ArgumentError{},
	"tools.CompanyError":                &tools.CompanyError{},
	"tools.FirstContactError":           &tools.FirstContactError{},
	"tools.ErrClosed":                   tools.ErrClosed,
	"tools.ErrNoFile":                   tools.ErrNoFile,
	"tools.ErrNoTool":                   tools.ErrNoTool,
	"ucp.CheckoutError":                 &ucp.CheckoutError{},
	"ucp.Error":                         &ucp.Error{},
	"ucp.MismatchError":                 &ucp.MismatchError{},
	"ucp.ProtocolError":                 &ucp.ProtocolError{},
	"ucp.ErrBadProfile":                 ucp.ErrBadProfile,
	"ucp.ErrMalformed":                  ucp.ErrMalformed,
	"ucp.ErrNotOffered":                 ucp.ErrNotOffered,
	"ucp.ErrUnsupportedVersion":         ucp.ErrUnsupportedVersion,
	"web.UserStepError":                 &web.UserStepError{},
	"web.ErrBadInput":                   web.ErrBadInput,
	"web.ErrJoinFailed":                 web.ErrJoinFailed,
	"web.ErrJoinPage":                   web.ErrJoinPage,
	"web.ErrNoBrowser":                  web.ErrNoBrowser,
	"web.ErrNotOffered":                 web.ErrNotOffered,
	"web.ErrUnscoped":                   web.ErrUnscoped,
	"web.ErrUserInControl":              web.ErrUserInControl,
	"session.RateLimitError":            &session.RateLimitError{},
	"session.RefusalError":              &session.RefusalError{},
	"session.ErrDelegationExpired":      session.ErrDelegationExpired,
	"remotesigner.Error":                &remotesigner.Error{},
	"signin.Error":                      &signin.Error{},
	"signin.ErrAgentRefused":            signin.ErrAgentRefused,
	"signin.ErrDenied":                  signin.ErrDenied,
	"signin.ErrExpired":                 signin.ErrExpired,
	"signin.ErrFlowRefused":             signin.ErrFlowRefused,
	"signin.ErrInvalidGrant":            signin.ErrInvalidGrant,
	"signin.ErrInvalidScope":            signin.ErrInvalidScope,
	"signin.ErrInvalidTarget":           signin.ErrInvalidTarget,
	"signin.ErrMismatch":                signin.ErrMismatch,
	"signin.ErrNoRefreshToken":          signin.ErrNoRefreshToken,
	"signin.ErrUnavailable":             signin.ErrUnavailable,
}

func TestErrors_CodeAndSentence(t *testing.T) {
	page := files(t, ".md")["docs/errors.md"]
	exportedError := regexp.MustCompile(`^([\w/]+): (?:var (Err\w+)|type (\w*Error)) `)
	sentence := regexp.MustCompile(`^[A-Z][a-zA-Z ,.'-]+\.$`)
	goName := regexp.MustCompile(`\.\w|[a-z][A-Z]`)
	sentences := map[string]string{}
	for _, line := range describeAPI(t) {
		match := exportedError.FindStringSubmatch(line)
		if match == nil || match[1] == "poppy/poppytest" {
			continue
		}
		name := match[2] + match[3]
		err := exportedErrors[path.Base(match[1])+"."+name]
		if err == nil {
			t.Errorf("exportedErrors lacks %s", line)
			continue
		}
		got := poppy.Explain(&url.Error{Err: errors.Join(err)})
		if got.Code == "failed" || !sentence.MatchString(got.Message) || goName.MatchString(got.Message) {
			t.Errorf("%s is explained as %+v", line, got)
		}
		if other, ok := sentences[got.Code]; ok && other != got.Message {
			t.Errorf("%s has two sentences: %q and %q", got.Code, other, got.Message)
		}
		sentences[got.Code] = got.Message
		row := fmt.Sprintf("(?m)^\\|[^|]*\\b%s`[^|]*\\|[^|]*`%s`", name, got.Code)
		if !regexp.MustCompile(row).MatchString(page) {
			t.Errorf("docs/errors.md has no row for %s.%s with the code %s", path.Base(match[1]), name, got.Code)
		}
	}
}

func TestErrors_EveryKindIsDocumented(t *testing.T) {
	page := files(t, ".md")["docs/errors.md"]
	kinds := regexp.MustCompile(`Kind\{"(\w+)"`).FindAllStringSubmatch(files(t, ".go")["internal/wire/problem/kinds.go"], -1)
	if len(kinds) == 0 {
		t.Fatal("no kinds were found")
	}
	for _, kind := range kinds {
		if !strings.Contains(page, "`"+kind[1]+"`") {
			t.Errorf("docs/errors.md lacks the code %s", kind[1])
		}
	}
}

func TestErrors_NotOffered(t *testing.T) {
	for name, err := range exportedErrors {
		if !strings.HasSuffix(name, ".ErrNotOffered") {
			continue
		}
		for otherName, other := range exportedErrors {
			want := otherName == name || otherName == "poppy.ErrNotOffered"
			if errors.Is(err, other) != want {
				t.Errorf("errors.Is(%s, %s) is %v", name, otherName, !want)
			}
		}
	}
}

// A program may show an error's text, and may not search, cut or compare it.
func TestErrors_ProgramsReadNoText(t *testing.T) {
	reads := regexp.MustCompile(`^(Contains|Has(Pre|Suf)fix|Trim(Pre|Suf)fix|Cut|(Last)?Index|Split|Fields|EqualFold|Replace|Match|Find)`)
	for name, source := range files(t, ".go") {
		isProgram := strings.HasPrefix(name, "cmd/") || strings.HasPrefix(name, "examples/")
		if !isProgram || strings.HasSuffix(name, "_test.go") {
			continue
		}
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, name, source, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			var read []ast.Expr
			switch node := node.(type) {
			case *ast.CallExpr:
				if reads.MatchString(calledName(node)) {
					read = node.Args
				}
			case *ast.BinaryExpr:
				if node.Op == token.EQL || node.Op == token.NEQ {
					read = []ast.Expr{node.X, node.Y}
				}
			case *ast.SwitchStmt:
				read = []ast.Expr{node.Tag}
			case *ast.AssignStmt: // What is kept in a variable could be read later.
				if node.Tok == token.DEFINE {
					read = node.Rhs
				}
			}
			for _, expr := range read {
				if isErrorText(expr) {
					t.Errorf("%s reads an error's text", fset.Position(expr.Pos()))
				}
			}
		}
	}
}

func calledName(call *ast.CallExpr) string {
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		return selector.Sel.Name
	}
	return ""
}

// isErrorText reports whether expr is x.Error(), perhaps trimmed or in another case.
func isErrorText(expr ast.Expr) bool {
	call, ok := expr.(*ast.CallExpr)
	if !ok {
		return false
	}
	switch calledName(call) {
	case "TrimSpace", "ToLower", "ToUpper":
		return isErrorText(call.Args[0])
	case "Error":
		return len(call.Args) == 0
	}
	return false
}

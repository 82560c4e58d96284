package main

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
)

const (
	helpCommand = "/help"
	quitCommand = "/quit"

	chatHelp = `  /human             ask for a person
  /history           show the conversation so far
  /accept, /decline  answer the Company, if it asks to talk with you yourself
  /close             close the conversation
  /quit              leave, and keep it open
  //TEXT             send words that start with a slash`
)

var (
	chatCommands = []string{"/human", "/history", "/close", "/accept", "/decline", helpCommand, quitCommand}
	chatAliases  = map[string]string{"/exit": quitCommand, "/q": quitCommand, "/?": helpCommand}
)

// A chatInput is one of chatCommands, or else the User's words.
type chatInput struct{ command, words string }

// readChatInput refuses whatever looks like a command and is none, so that it is never sent.
func readChatInput(text string) (chatInput, error) {
	var words strings.Builder
	for line := range strings.Lines(text) {
		typed := strings.TrimFunc(line, isBlank)
		first, size := utf8.DecodeRuneInString(typed)
		name := "/" + strings.ToLower(typed[size:])
		switch {
		case strings.HasPrefix(typed, "//"):
			words.WriteString(strings.Replace(line, "//", "/", 1))
		case first != '/' && first != '／' && (first != '\\' || !slices.Contains(chatCommands, name)):
			words.WriteString(line)
		case typed != strings.TrimFunc(text, isBlank):
			return chatInput{}, usagef("nothing was sent, since a line starts with a slash: give a command by itself, or write // for a slash")
		case slices.Contains(chatCommands, name):
			return chatInput{command: name}, nil
		case chatAliases[name] != "":
			return chatInput{command: chatAliases[name]}, nil
		default:
			return chatInput{}, usagef("%.40q is not a command, and was not sent. Each of these goes on a line of its own:\n%s", typed, chatHelp)
		}
	}
	return chatInput{words: words.String()}, nil
}

func isBlank(r rune) bool { return unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Cc) }

func (a *app) printChatHelp() {
	a.console.Printf("%s\n", console.Block(chatHelp))
	a.console.Emit(object{"text": chatHelp})
}

// enter acts on a command other than /quit, or sends the User's words.
func (a *app) enter(ctx context.Context, t chatChannel, in chatInput) error {
	switch in.command {
	case "":
		return t.say(ctx, in.words)
	case helpCommand:
		a.printChatHelp()
		return nil
	}
	return t.command(ctx, in.command)
}

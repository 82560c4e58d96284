package main

import (
	"bytes"
	"encoding/json"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/jsonedit"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
)

const (
	// cacheControl meets UCP's rule for a profile: public, and a max-age of a minute or more.
	cacheControl = "public, max-age=300"

	headersFile = "_headers"
	vercelFile  = "vercel.json"
)

// A staticHost is a place to publish the agent's files.
type staticHost struct {
	name, title string
	// domain is where it names its sites, and file the one that sets its headers, if it has one.
	domain, file string
	// recipe has DIR for the folder, and SITE for the site's name.
	recipe string
}

var staticHosts = []staticHost{
	{"cloudflare", "Cloudflare Pages", "pages.dev", headersFile,
		"npx wrangler pages project create SITE --production-branch main\nnpx wrangler pages deploy DIR --project-name SITE --branch main"},
	{"netlify", "Netlify", "netlify.app", headersFile, "npx netlify-cli sites:create --name SITE\nnpx netlify-cli deploy --dir DIR --no-build --prod"},
	{"vercel", "Vercel", "vercel.app", vercelFile, "npx vercel deploy --cwd DIR --prod\nName the project SITE when it asks."},
	{"github", "GitHub Pages", "github.io", "", "Commit the files to the site's repository, and choose that branch under Settings > Pages.\n" +
		"It cannot set headers, and its Cache-Control lacks \"public\", which UCP requires.\nA store may refuse the agent for that. Other Companies do not mind."},
	{"other", "Any other host", "", "", "Serve each file as application/json, with \"Cache-Control: " + cacheControl + "\"."},
}

func staticHostNames() (names []string) {
	for _, h := range staticHosts {
		names = append(names, h.name)
	}
	return names
}

// hostsFor returns the host with that name, or else the one that the client ID is at, or else all.
func hostsFor(name, clientID string) []staticHost {
	for _, h := range staticHosts {
		if h.name == name || name == "" && h.site(clientID) != "" {
			return []staticHost{h}
		}
	}
	return staticHosts
}

// site returns the name of the site, if the client ID is at the host's own domain.
func (h staticHost) site(clientID string) string {
	u, err := url.Parse(clientID)
	if err != nil || h.domain == "" {
		return ""
	}
	if site, ok := strings.CutSuffix(u.Hostname(), "."+h.domain); ok && shell.Plain(site) {
		return site
	}
	return ""
}

// writeHostFiles adds the headers' rules to the hosts' files in dir, and keeps any that
// are there. A file that it cannot edit costs only a warning.
func (a *app) writeHostFiles(hosts []staticHost, dir string, files []publicFile) (written []string) {
	var paths []string
	for _, file := range files {
		u, _ := url.Parse(file.URL) // The Agent made it.
		paths = append(paths, u.EscapedPath())
	}
	for _, h := range hosts {
		name := filepath.Join(dir, h.file)
		if h.file == "" || slices.Contains(written, name) {
			continue
		}
		addRules := withHeadersRules
		if h.file == vercelFile {
			addRules = withVercelRules
		}
		if _, err := textfile.Edit(name, 0o644, func(text []byte) ([]byte, error) { return addRules(text, paths) }); err != nil {
			a.warnf("%s was left as it is (%v). Have it send \"Cache-Control: %s\" with the agent's files", name, err, cacheControl)
			continue
		}
		written = append(written, name)
	}
	return written
}

// withHeadersRules writes the format that Cloudflare and Netlify share.
func withHeadersRules(text []byte, paths []string) ([]byte, error) {
	for _, path := range paths {
		if !slices.ContainsFunc(bytes.Split(text, []byte("\n")), func(line []byte) bool { return string(bytes.TrimSpace(line)) == path }) {
			text = textfile.AppendParagraph(text, path+"\n  Content-Type: application/json\n  Cache-Control: "+cacheControl+"\n")
		}
	}
	return text, nil
}

// patternSyntax matches what has a meaning in Vercel's source patterns.
var patternSyntax = regexp.MustCompile(`[:*+?(){}]`)

func withVercelRules(text []byte, paths []string) (_ []byte, err error) {
	type rule struct{ Source string }
	var rules []rule
	if err := jsonedit.Get(text, &rules, "headers"); err != nil {
		return nil, err
	}
	for _, path := range paths {
		source := patternSyntax.ReplaceAllString(path, `\$0`)
		if slices.Contains(rules, rule{source}) {
			continue
		}
		quoted, _ := json.Marshal(source) // It is a string.
		text, err = jsonedit.Append(text, `{"source": `+string(quoted)+`, "headers": [{"key": "Cache-Control", "value": "`+cacheControl+`"}]}`, "headers")
		if err != nil {
			return nil, err
		}
	}
	return text, nil
}

func (a *app) printRecipes(hosts []staticHost, clientID, dir string) {
	u, _ := url.Parse(clientID) // The Agent has taken it.
	folder, root := path.Dir(u.Path), shell.Line(dir)
	deploys := slices.ContainsFunc(hosts, func(h staticHost) bool { return h.file != "" })
	if folder != "/" && deploys {
		root = "ROOT"
		a.console.Printf("\nThese belong in %s on the site. Any %s or %s belongs at its top, the folder ROOT.\n", folder, headersFile, vercelFile)
	}
	for _, h := range hosts {
		site := h.site(clientID)
		title := h.title
		if h.file != "" {
			title += ", which reads " + h.file
		}
		recipe := h.recipe
		if site == "" && h.file != "" {
			site, recipe = "NAME", recipe+"\nThen add "+u.Hostname()+" to the site as its domain."
		}
		a.console.Printf("\n%s\n%s\n", console.Bold(title+":"), console.Indent(strings.NewReplacer("DIR", root, "SITE", site).Replace(recipe)))
	}
	if deploys {
		a.console.Printf("\nA deploy replaces the whole site. If you have one already, add the files to it instead.\n"+
			"If the name is taken and the site gets another address, run `%s`.\n", a.suggest("init", "--replace"))
	}
}

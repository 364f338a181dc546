package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Syntax is what a job file may say of one engine.
type Syntax struct {
	Engine  change.Engine
	Title   string   // as messages name the engine
	Schemes []string // of its URLs; messages show the first
	// SourceKeys and SinkKeys are the keys of a job file that need this engine at that end.
	SourceKeys, SinkKeys []string
	// LocalSocket means that a URL without a host stands for the local socket.
	LocalSocket bool
	// HostList means that a URL may name several hosts, with commas between them.
	HostList bool
	// PathName says what a URL's path names, if that is not a database.
	PathName string
	// CheckURL, if set, judges the options in a URL's parameters. Its error must not quote a secret.
	CheckURL func(URL) error

	// IsSource and HoldsTables are filled in from the connector.
	IsSource, HoldsTables bool
}

var syntaxes []Syntax

// Register lets jobs name an engine as their sink, and perhaps as their source.
func Register(syntax Syntax) {
	syntaxes = append(syntaxes, syntax)
}

// syntaxOf returns a Syntax without an Engine if no engine has the scheme.
func syntaxOf(scheme string) Syntax {
	for _, syntax := range syntaxes {
		if slices.Contains(syntax.Schemes, scheme) {
			return syntax
		}
	}
	return Syntax{}
}

// listSchemes spells the schemes of the sources, or of all engines with the sources first.
func listSchemes(sourcesOnly bool) string {
	var sources, sinks []string
	for _, syntax := range syntaxes {
		if syntax.IsSource {
			sources = append(sources, syntax.Schemes[0]+"://")
		} else if !sourcesOnly {
			sinks = append(sinks, syntax.Schemes[0]+"://")
		}
	}
	slices.Sort(sources)
	slices.Sort(sinks)
	schemes := slices.Concat(sources, sinks)
	last := len(schemes) - 1
	if last < 1 {
		return strings.Join(schemes, "")
	}
	return strings.Join(schemes[:last], ", ") + " or " + schemes[last]
}

// checkEngineKey refuses a key that is given, but that only other engines have.
func checkEngineKey(key, end string, url URL, keysOf func(Syntax) []string) error {
	if slices.Contains(keysOf(url.syntax()), key) {
		return nil
	}
	var titles []string
	for _, syntax := range syntaxes {
		if slices.Contains(keysOf(syntax), key) {
			titles = append(titles, syntax.Title)
		}
	}
	return fmt.Errorf("this key is only for a %s %s: remove it", strings.Join(titles, " or "), end)
}

func checkSourceKey(key string, from URL) error {
	return checkEngineKey(key, "source", from, func(s Syntax) []string { return s.SourceKeys })
}

func checkSinkKey(key string, to URL) error {
	return checkEngineKey(key, "sink", to, func(s Syntax) []string { return s.SinkKeys })
}

package job

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	secret = "hunter2"
	head   = "name: shop\nfrom: postgres://cdc:" + secret + "@db1/shop\nto: mysql://cdc@db2/replica\n"
)

func envOf(variables map[string]string) Env {
	return func(name string) (string, bool) {
		value, set := variables[name]
		return value, set
	}
}

func read(text string) (Spec, error) {
	return Read(strings.NewReader(text), envOf(map[string]string{"SCHEMA": "public", "EMPTY": "", "CR": "x\r"}))
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = head + "tables: [public.*]\nexclude: [public.café]\nmode: latest\ntask_timeout: 90s\npublication: 007\n"
	want := &batonv1.JobSpec{
		Name: "shop", From: "postgres://cdc:" + secret + "@db1/shop", To: "mysql://cdc@db2/replica",
		Tables: []string{"public.*"}, Exclude: []string{"public.café"}, Publication: "007", Mode: batonv1.Mode_MODE_LATEST,
		TaskTimeout: durationpb.New(90 * time.Second), SetupTimeout: durationpb.New(45 * time.Second), CopyParallelism: 4,
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16LE":         inUTF16(clean, binary.LittleEndian),
		"UTF-16BE":         inUTF16(clean, binary.BigEndian),
		"document markers": "---\n# nothing\n---\n" + clean + "---\n",
		"one string":       strings.Replace(clean, "[public.*]", "public.*", 1),
		"block list":       strings.Replace(clean, "[public.*]", "\n- public.*  # all", 1),
		"variable":         strings.Replace(clean, "[public.*]", "['${SCHEMA}.*']", 1),
		"folded URL":       strings.Replace(clean, "to: ", "to: >\n  ", 1),
		"capitals":         strings.NewReplacer("latest", "Latest", "mysql", "MySQL").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			spec, err := read(text)
			if err != nil {
				t.Fatal(err)
			}
			if got := spec.Proto(); !proto.Equal(got, want) {
				t.Errorf("got %v\nwant %v", got, want)
			}
		})
	}
}

func TestRefusalsNameTheCauseAndNoPassword(t *testing.T) {
	const url = "postgres://cdc:" + secret + "@db1/shop"
	for _, c := range []struct{ text, want string }{
		{"# nothing\n", "the file is empty"},
		{head + strings.Repeat("#", maxFileBytes), "limit of 512 KiB"},
		{head + "---\n" + head, "line 4: a second YAML document"},
		{head + "tabels: [a]", `line 4: unknown key "tabels": did you mean "tables"?`},
		{head + "taskTimeout: 1s", `did you mean "task_timeout"?`},
		{head + "source: x", `did you mean "from"?`},
		{head + "password: " + secret, `unknown key "password": use one of name, from`},
		{head + "to: " + url, "line 4: to: repeated: it is already set on line 3"},
		{head + "tables: []", "line 4: tables: the list is empty"},
		{head + "tables:\n# - a\n", "line 4: tables: the list is empty"},
		{head + "tables: [*]", "line 4: YAML reads a value that starts with *"},
		{head + "tables:\n - *.orders", "line 5: YAML reads a value that starts with *"},
		{head + "tables: [*" + secret + "]", "line 4: YAML reads a value that starts with *"},
		{head + "tables: [a, !b ]", "starts with ! as a tag"},
		{head + "tables: [${SCHEMA}.*]", "${VAR} in single quotes"},
		{head + "tables: ['${EMPTY}']", "the variable EMPTY is empty"},
		{head + "tables:\n - a\n - a.b.c", `line 6: tables: table pattern "a.b.c"`},
		{head + "tables: [" + url + "]", "this is a URL"},
		{head + "tables: [" + strings.Repeat("a,", maxPatterns+1) + "]", "limit of 1000"},
		{head + "tables: [" + strings.Repeat("a", maxPatternBytes+1) + "]", "limit of 400 bytes"},
		{head + "exclude: a, b", "expected a list"},
		{head + "exclude: a,b", "an entry of its own"},
		{head + "exclude:\n  -a\n", "expected a list"},
		{head + "exclude:\n  public: [a]\n", "expected a list"},
		{head + "exclude:\n\t- a\n", "indent with spaces"},
		{head + "exclude: [caf\xe9]\n", "save it as UTF-8"},
		{head + "mode:\u00a0latest\nexclude: a", "line 4: not valid YAML (could not find expected ':'): replace the no-break space"},
		{"```yaml\n" + head, "line 1: not valid YAML"},
		{head + "mode: snapshto", `did you mean "snapshot"?`},
		{head + "mode: initial\n  " + url, "unknown mode (not shown)"},
		{head + "mode:", "line 4: mode: no value"},
		{head + "mode: [initial]", "expected a single value"},
		{head + "task_timeout: 60", `"60" is not a duration`},
		{head + "task_timeout: 0", "out of range"},
		{head + "setup_timeout: 25h", "out of range"},
		{head + "publication: " + strings.Repeat("p", 64), "at most 63 bytes"},
		{"name: a/b", `line 1: name: "a/b" cannot name a job`},
		{"name: shop\n  " + url, "cannot name a job"},
		{"from:" + url, "a space after the colon"},
		{"{from:" + url + "}", "unknown key (not shown)"},
		{"from: !!int " + url, "as a tag"},
		{"from: doris://db/shop", "can only be a sink"},
		{"from: mysql://db/shop\npublication: p", "line 2: publication: this key is only for a PostgreSQL source"},
		{"from: postgres://${A}:${B}@db/shop", "the variable A is not set; the variable B is not set"},
		{"from: postgres://cdc:${CR}@db/shop", "the variable CR holds a line break"},
		{"from: postgres://cdc:${A:-" + secret + "}@db/shop", "with no default value"},
		{"from: postgres://cdc:$SCHEMA@db/shop", "write ${SCHEMA}"},
		{"from: postgres://cdc@${EMPTY}/shop", "the variable EMPTY is empty"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := read(c.text)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), secret) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestEveryProblemIsReportedOnceInOrder(t *testing.T) {
	_, err := read("name: a b\nfrom: ${UNSET}\nmod: x\ntask_timeout: 5\n")
	var problems Problems
	if !errors.As(err, &problems) {
		t.Fatalf("got %v", err)
	}
	want := []string{"to: missing", "line 1: name:", "line 2: from: the variable", "line 3: unknown key", "line 4: task_timeout:"}
	if len(problems) != len(want) {
		t.Fatalf("got %v", err)
	}
	for i, problem := range problems {
		if !strings.HasPrefix(problem.String(), want[i]) {
			t.Errorf("problem %d is %q, want %q", i, problem, want[i])
		}
	}
}

func TestGRPCIsValidatedLikeAFile(t *testing.T) {
	_, err := FromProto(&batonv1.JobSpec{
		Name: "../x", From: "doris://db/a", Tables: []string{`"a`}, Mode: 9,
		TaskTimeout: durationpb.New(-time.Second), SetupTimeout: durationpb.New(48 * time.Hour),
	})
	var problems Problems
	errors.As(err, &problems)
	for _, key := range []string{"name", "from", "to", "tables", "mode", "task_timeout", "setup_timeout"} {
		if !problems.concern(key) {
			t.Errorf("no problem with %s in: %v", key, err)
		}
	}
}

func TestExampleFile(t *testing.T) {
	text, err := os.ReadFile("../../examples/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	spec, err := Read(strings.NewReader(string(text)), func(string) (string, bool) { return "x", true })
	if err != nil || spec.Name != "shop" || spec.Mode != Initial || spec.TaskTimeout != time.Minute || spec.SetupTimeout != 30*time.Second {
		t.Errorf("got %+v, %v", spec, err)
	}
}

func TestJobIsNamedAfterTheSourceDatabase(t *testing.T) {
	for database, want := range map[string]string{
		"shop": "shop", "My%20Shop": "My-Shop", "-x": "x", "商店": "job", strings.Repeat("a", 64): strings.Repeat("a", 63),
	} {
		spec, err := FromURLs("postgres://db1/"+database, "${TO}", envOf(map[string]string{"TO": "doris://db2/b"}))
		if err != nil || spec.Name != want {
			t.Errorf("%s: got %q, %v; want %q", database, spec.Name, err, want)
		}
	}
}

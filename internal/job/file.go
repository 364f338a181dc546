package job

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/baton-cdc/baton/internal/unfit"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

var keys = []string{
	"name", "from", "to", "tables", "exclude", "exclude_columns", "rename", "publication", "mode", "schema", "write", "source_id",
	"copy_parallelism", "copy_rows_per_second", "task_timeout", "setup_timeout", "unfit_values", "table_properties",
	"names", "columns", "mask_key", "where",
}

// synonyms are what other tools call our keys.
var synonyms = map[string]string{
	"source": "from", "sink": "to", "target": "to", "destination": "to", "include": "tables", "timeout": "task_timeout",
	"route": "rename", "parallelism": "copy_parallelism", "filter": "where", "filters": "where", "mask": "columns",
}

// Read parses a job file and expands its variables. A fault in the file's text is a Problems.
func Read(file io.Reader, env Env) (Spec, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return Spec{}, err
	}
	if len(text) > maxFileBytes {
		return Spec{}, Problems{{Message: fmt.Sprintf("the file is larger than the limit of %d KiB", maxFileBytes>>10)}}
	}
	root, err := onlyDocument(text)
	if err != nil {
		return Spec{}, err
	}
	d := draft{env: env, lines: map[string]int{}}
	for pair := range slices.Chunk(root.Content, 2) {
		d.readPair(pair[0], pair[1])
	}
	return d.finish()
}

// onlyDocument returns the file's mapping. It stays a tree of nodes, since the library's own
// conversions would change names such as 007 and quote values in their errors.
func onlyDocument(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, Problems{{Message: "the file is empty: a job needs the keys name, from and to"}}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, Problems{syntaxProblem(err, text)}
		case isBlank(document.Content[0]):
			continue
		case root != nil:
			return nil, Problems{{Line: document.Line, Message: "a second YAML document starts here: keep one job in each file"}}
		}
		if root = document.Content[0]; root.Kind != yaml.MappingNode {
			return nil, Problems{{Line: root.Line, Message: "expected lines of `key: value`, with a space after the colon"}}
		}
	}
}

var (
	syntaxError  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAlias = regexp.MustCompile(`^unknown anchor '(.*)'`)
)

func syntaxProblem(err error, text []byte) Problem {
	const quoteStar = "YAML reads a value that starts with * or & as a reference: put it in single quotes, as in '*.orders'"
	match := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(cmp.Or(match[1], "1")) // the library names every line but the first
	cause := match[2]
	// This is the one error of the parser that quotes the file.
	if alias := unknownAlias.FindStringSubmatch(cause); alias != nil {
		return Problem{Line: lineOf(text, "*"+alias[1]), Message: quoteStar}
	}
	switch {
	case strings.Contains(cause, "alphabetic or numeric"):
		return Problem{Line: line, Message: quoteStar}
	case strings.Contains(cause, "UTF-") || strings.Contains(cause, "Unicode") || strings.Contains(cause, "control characters"):
		return Problem{Message: "cannot read the file as text (" + cause + "): save it as UTF-8"}
	case lineOf(text, "\u00a0") > 0:
		return Problem{Line: lineOf(text, "\u00a0"), Message: "not valid YAML (" + cause + "): replace the no-break space here with a plain one"}
	}
	return Problem{Line: line, Message: "not valid YAML here or just below (" + cause + "): indent with spaces, " +
		"put a space after each key's colon, and put a value that holds quotes, brackets or ${VAR} in single quotes"}
}

// lineOf returns the first line that holds part, or 0.
func lineOf(text []byte, part string) int {
	before, _, found := bytes.Cut(text, []byte(part))
	if !found {
		return 0
	}
	return bytes.Count(before, []byte("\n")) + 1
}

func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Style&yaml.TaggedStyle == 0 && (node.Tag == "!!null" || strings.TrimSpace(node.Value) == "")
}

func (d *draft) readPair(keyNode, value *yaml.Node) {
	key := keyNode.Value
	if !slices.Contains(keys, key) {
		advice := suggest(cmp.Or(synonyms[strings.ToLower(key)], key), keys)
		d.problems = append(d.problems, Problem{Line: keyNode.Line, Message: fmt.Sprintf("unknown key %s: %s", quote(key), advice)})
		return
	}
	if first, repeated := d.lines[key]; repeated {
		d.note(keyNode, key, fmt.Errorf("repeated: it is already set on line %d", first))
		return
	}
	d.lines[key] = keyNode.Line
	switch key {
	case "tables", "exclude", "exclude_columns":
		d.readList(key, value)
	case "unfit_values":
		d.wire.UnfitValues = d.readMapping(key, value, "zero_date: to_null", func(class, action string) error {
			_, err := unfit.ParsePolicy(map[string]string{class: action})
			return err
		})
	case "table_properties":
		d.wire.TableProperties = d.readMapping(key, value, "replication_num: 1", checkProperty)
	case "rename":
		d.wire.Rename = d.readMapping(key, value, "public.users: app.people", func(from, to string) error {
			_, err := parseRename(from, to)
			return err
		})
	case "where":
		d.wire.Where = d.readMapping(key, value, filterExample, func(table, condition string) error {
			_, err := parseFilter(table, condition)
			return err
		})
	case "columns":
		d.readColumns(value)
	case "source_id":
		d.readValue(key, value)
		d.noteLabel(SourceIDEntry(d.wire.GetSourceId()), keyNode)
	default:
		d.readValue(key, value)
	}
}

// readColumns reads a mapping from columns to their options.
func (d *draft) readColumns(mapping *yaml.Node) {
	const key, example = "columns", "public.users.email: {mask: hash}"
	if mapping = cmp.Or(mapping.Alias, mapping); mapping.Kind != yaml.MappingNode && !isBlank(mapping) {
		d.note(mapping, key, fmt.Errorf("expected one entry on each line below it, indented and with no dash, as in `%s`", example))
		return
	}
	d.wire.Columns = map[string]*batonv1.ColumnOptions{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		column, err := d.env.expandText(strings.TrimSpace(cmp.Or(pair[0].Alias, pair[0]).Value))
		switch {
		case err != nil:
		case d.wire.Columns[column] != nil:
			err = fmt.Errorf("%s is repeated", quote(column))
		case cmp.Or(pair[1].Alias, pair[1]).Kind != yaml.MappingNode:
			err = fmt.Errorf("%s needs its options in braces, as in `%s`", quote(column), example)
		default:
			err = d.readColumn(column, pair[1])
			d.noteEntry(key, column, pair[0])
		}
		d.note(pair[0], key, err)
	}
}

func (d *draft) readColumn(column string, options *yaml.Node) error {
	if slices.ContainsFunc(options.Content, func(node *yaml.Node) bool { return strings.Count(node.Value, "(") < strings.Count(node.Value, ")") }) {
		return errors.New("YAML ends a value in braces at a comma: put the type in quotes, as in {type: 'numeric(12,2)'}")
	}
	known := len(d.problems)
	words := d.readMapping("columns", options, "mask: hash", func(option, value string) error {
		names := []string{"rename", "type", "mask"}
		switch {
		case !slices.Contains(names, option):
			return fmt.Errorf("unknown option %s: %s", quote(option), suggest(option, names))
		case value == "":
			return fmt.Errorf("the option %s has no value", option)
		}
		return nil
	})
	d.wire.Columns[column] = &batonv1.ColumnOptions{Rename: words["rename"], Type: words["type"], Mask: words["mask"]}
	if len(d.problems) > known {
		return nil // readMapping has noted them
	}
	_, err := parseColumnRule(column, d.wire.Columns[column])
	return err
}

// noteEntry keeps an entry's line, for what preflight may find about it.
func (d *draft) noteEntry(key, entry string, at *yaml.Node) { d.noteLabel(entryLabel(key, entry), at) }

func (d *draft) noteLabel(label string, at *yaml.Node) {
	if d.entries == nil {
		d.entries = map[string]int{}
	}
	d.entries[label] = at.Line
}

func (d *draft) readMapping(key string, mapping *yaml.Node, example string, check func(left, right string) error) map[string]string {
	if mapping = cmp.Or(mapping.Alias, mapping); mapping.Kind != yaml.MappingNode && !isBlank(mapping) {
		d.note(mapping, key, fmt.Errorf("expected one entry on each line below it, indented and with no dash, as in `%s`", example))
		return nil
	}
	entries := map[string]string{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		left, leftErr := d.env.expandText(strings.TrimSpace(cmp.Or(pair[0].Alias, pair[0]).Value))
		value := cmp.Or(pair[1].Alias, pair[1])
		right, rightErr := d.env.expandText(strings.TrimSpace(value.Value))
		err := cmp.Or(leftErr, rightErr)
		switch _, repeated := entries[left]; {
		case err != nil:
		case repeated:
			err = fmt.Errorf("%s is repeated", quote(left))
		case value.Kind != yaml.ScalarNode || value.Tag == "!!null" && (key == "rename" || key == "columns"):
			err = fmt.Errorf("%s needs a single value, as in `%s`", quote(left), example)
		default:
			err = check(left, right)
		}
		entries[left] = right
		if key == "where" {
			d.noteEntry(key, left, pair[0])
		}
		d.note(pair[0], key, err)
	}
	return entries
}

func (d *draft) readList(key string, list *yaml.Node) {
	list = cmp.Or(list.Alias, list)
	switch {
	case isBlank(list) || list.Kind == yaml.SequenceNode && len(list.Content) == 0:
		if key == "tables" {
			d.note(list, key, errors.New("the list is empty: name some tables, or remove the key to take them all"))
		}
	case list.Kind == yaml.SequenceNode:
		for _, entry := range list.Content {
			d.readValue(key, entry)
		}
	case list.Kind == yaml.MappingNode || len(strings.Fields(list.Value)) > 1 || strings.HasPrefix(list.Value, "-"):
		d.note(list, key, errors.New("expected a list: write [a, b], or one `- name` on each line, with a space after the dash"))
	default:
		d.readValue(key, list)
	}
}

func (d *draft) readValue(key string, node *yaml.Node) {
	value := cmp.Or(node.Alias, node)
	switch {
	case value.Kind != yaml.ScalarNode:
		d.note(node, key, errors.New("expected a single value, not a list or nested keys"))
	case value.Style&yaml.TaggedStyle != 0 && value.Tag != "!!str":
		d.note(node, key, errors.New("YAML reads a value that starts with ! as a tag: put it in single quotes, and use exclude to leave tables out"))
	case isBlank(value):
		d.note(node, key, errors.New("no value is given"))
	default:
		d.note(node, key, d.set(key, value.Value))
	}
}

func (d *draft) note(at *yaml.Node, key string, err error) {
	if err != nil {
		d.problems = append(d.problems, Problem{Line: at.Line, Key: key, Message: err.Error()})
	}
}

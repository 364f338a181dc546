package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
)

// printer is the way to the user's terminal. Names and errors come from databases, so it lets no
// control character through but the line break.
type printer struct {
	to io.Writer
}

func (p printer) Write(text []byte) (int, error) {
	var safe bytes.Buffer
	for line := range strings.Lines(string(text)) {
		content, ended := strings.CutSuffix(line, "\n")
		safe.WriteString(oneLine(content))
		if ended {
			safe.WriteByte('\n')
		}
	}
	_, err := p.to.Write(safe.Bytes())
	return len(text), err
}

// printf is for messages, which are not worth failing a command that has done its work.
func (p printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(p, format, args...) }

func (p printer) json(value any) error {
	encoder := json.NewEncoder(p)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (p printer) table(rows [][]string) error {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		if _, err := fmt.Fprintln(columns, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(p, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// section prints a table after a blank line, unless it has only its heading.
func (p printer) section(rows [][]string) error {
	if len(rows) < 2 {
		return nil
	}
	p.printf("\n")
	return p.table(rows)
}

// oneLine spells control characters as JSON does, so that it can be applied to JSON too.
func oneLine(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func commas(n uint64) string { return humanize.Comma(int64(min(n, math.MaxInt64))) }

func count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return commas(n) + " " + noun
}

// word turns JOB_STATE_CATCHING_UP into catching_up.
func word(enum fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(enum.String(), prefix))
}

package fakedoris

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// readRows parses the body of a load, and puts the counts in its reply.
func (c *Cluster) readRows(l *load, into table) ([]loadedRow, error) {
	body, err := uncompressed(l)
	if err != nil {
		return nil, err
	}
	var rows []loadedRow
	var filtered []string
	total := 0
	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 64<<10), 100<<20)
	for lines.Scan() {
		if total++; c.options.Discard {
			continue
		}
		if r, err := parseRow(l, &into, lines.Bytes()); err != nil {
			filtered = append(filtered, fmt.Sprintf("%v. Src line: %.200s", err, lines.Bytes()))
		} else {
			rows = append(rows, r)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("[CANCELLED]%w", err)
	}
	l.reply["NumberTotalRows"], l.reply["NumberLoadedRows"], l.reply["NumberFilteredRows"] = total, total-len(filtered), len(filtered)
	if len(filtered) == 0 {
		return rows, nil
	}
	c.reportFiltered(l, filtered)
	if ratio, _ := strconv.ParseFloat(l.Header.Get("max_filter_ratio"), 64); float64(len(filtered)) > ratio*float64(total) {
		return nil, errors.New("[DATA_QUALITY_ERROR]too many filtered rows")
	}
	return rows, nil
}

func uncompressed(l *load) (io.Reader, error) {
	switch kind := l.Header.Get("compress_type"); kind {
	case "":
		return l.Body, nil
	case "gz":
		return gzip.NewReader(l.Body)
	default:
		return nil, errors.New("the stand-in does not implement compress_type " + kind)
	}
}

func (c *Cluster) reportFiltered(l *load, reasons []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.reply["ErrorURL"] = fmt.Sprintf("%s/api/_load_error_log?file=%d", c.be.URL, len(c.errorPages))
	c.errorPages = append(c.errorPages, "Reason: "+strings.Join(reasons, "\nReason: ")+"\n")
	if !c.options.OmitFirstError {
		l.reply["FirstErrorMsg"] = reasons[0]
	}
}

// parseRow matches keys case-sensitively, and drops those that it does not know.
func parseRow(l *load, into *table, line []byte) (loadedRow, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil || !utf8.Valid(line) {
		return loadedRow{}, errors.New("parse json data for JsonDoc failed")
	}
	r := loadedRow{values: make(row, len(into.columns))}
	for i, col := range into.columns {
		input := col.fallback
		if field, present := fields[col.name]; present {
			input = fieldText(field)
		}
		var err error
		if r.values[i], err = col.store(input, l.Header.Get("strict_mode") == "true"); err != nil {
			return r, err
		}
	}
	if l.Header.Get("hidden_columns") == deleteSign {
		sign := fieldText(fields[deleteSign])
		if sign == nil {
			return r, errors.New("column(" + deleteSign + ") values is null while columns is not nullable")
		}
		r.delete = *sign == "1"
	}
	return r, nil
}

func fieldText(field json.RawMessage) *string {
	switch {
	case field == nil, string(field) == "null":
		return nil
	case string(field) == "true":
		return new("1")
	case string(field) == "false":
		return new("0")
	case bytes.HasPrefix(field, []byte(`"`)):
		var text string
		_ = json.Unmarshal(field, &text) // the whole line has been parsed already
		return &text
	}
	return new(string(field))
}

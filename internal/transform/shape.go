package transform

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
)

// Shape is what becomes of one column. Its other fields are empty where the column stays as it is.
type Shape struct {
	Column string   `json:"column"`
	Name   string   `json:"name,omitempty"`
	Mask   job.Mask `json:"mask,omitempty"`
	// KeyID tells which key made the hashes, and nothing about that key.
	KeyID string `json:"key_id,omitempty"`
	// Declared is the type that the job asks for, in the sink's SQL.
	Declared string `json:"declared,omitempty"`
	// Type is that of the values that the sink gets. It is zero if Declared is no type that Baton knows.
	Type change.Type `json:"type,omitzero"`
	// Enum is set if Declared is an enum of the column's labels, which the sink has to make.
	Enum change.Name `json:"enum,omitzero"`
}

func shapeFor(spec *job.Spec, table *change.Table, column *change.Column) Shape {
	options := spec.OptionsOf(table.Name, column.Name)
	shape := Shape{Column: column.Name, Mask: options.Mask}
	if name := cmp.Or(options.Rename, spec.Names.Spell(column.Name)); name != column.Name {
		shape.Name = name
	}
	if shape.Mask == job.Hash {
		shape.KeyID = keyID(spec.MaskKey)
	}
	switch declared := cmp.Or(options.Type, impliedType(spec, column)); {
	case options.Type == "" && shape.Mask != "":
		shape.Type = maskedType(table.Engine, column, shape.Mask)
	case declared != "":
		shape.Declared, shape.Type = parseType(spec.To.Engine(), declared, column.Type)
	default:
		if shape.Enum = impliedEnum(spec, table, column, cmp.Or(shape.Name, column.Name)); shape.Enum.Name != "" {
			shape.Declared, shape.Type = spellEnum(shape.Enum), column.Type
		}
	}
	return shape
}

// erases reports whether the sink gets the same for all values.
func (s Shape) erases() bool { return s.Mask == job.Redact || s.Mask == job.ToNull }

// respells reports whether values that the source takes for equal, or for distinct, need not be so in the sink.
func (s Shape) respells(column *change.Column) bool {
	return s.Mask != "" || s.Declared != "" && s.Type.Kind != column.Type.Kind
}

// maskedType widens text until it holds the mask. A type of the user's own does not reach the sink,
// since its labels and checks tell of the values.
func maskedType(engine change.Engine, column *change.Column, mask job.Mask) change.Type {
	switch {
	case mask == job.ToNull && !isUserType(engine, column):
		return column.Type
	case column.Type.Kind != change.Text || column.Type.Size == 0:
		return change.Type{Kind: change.Text}
	default:
		return change.Type{Kind: change.Text, Size: max(column.Type.Size, maskLength(mask))}
	}
}

func isUserType(engine change.Engine, column *change.Column) bool {
	if engine == change.MySQL {
		return withoutLabels(column.Native.Type, "") != column.Native.Type
	}
	return strings.Contains(column.Native.Type, ".") // only those have a schema
}

// textType spells text of a length in the source's SQL.
func textType(engine change.Engine, length int) string {
	switch {
	case engine == change.MySQL && length == 0:
		return "longtext"
	case engine == change.MySQL:
		return fmt.Sprintf("varchar(%d)", length)
	case length == 0:
		return "text"
	default:
		return fmt.Sprintf("character varying(%d)", length)
	}
}

// apply returns the column as the sink sees it.
func (s Shape) apply(engine change.Engine, column change.Column) change.Column {
	column.Name, column.Declared = cmp.Or(s.Name, column.Name), s.Declared
	switch {
	case s.Type.Kind == "":
		return column
	case s.Mask != "":
		column.Native = s.maskedNative(engine, &column)
		column.NotNull, column.MaskLength = column.NotNull && s.Mask != job.ToNull, maskLength(s.Mask)
		column.Secret, column.HasDefault = false, false
	case s.Type.Kind != column.Type.Kind:
		column.Native, column.HasDefault = change.Native{Type: column.Native.Type}, false
	default:
		column.Native.Generated = ""
		if strings.HasPrefix(column.Native.Default, "GENERATED ") { // the bounds of an identity are those of its type
			column.Native.Default, _, _ = strings.Cut(column.Native.Default, " (")
		}
	}
	column.Type = s.Type
	return column
}

func (s Shape) maskedNative(engine change.Engine, column *change.Column) (native change.Native) {
	if engine == change.MySQL && s.Type.Kind == change.Text {
		native.Collation = column.Native.Collation
	}
	if s.Type == column.Type && !isUserType(engine, column) && (s.Mask == job.ToNull || s.Type.Size == 0) {
		native.Type = column.Native.Type
	} else {
		native.Type = textType(engine, s.Type.Size)
	}
	return native
}

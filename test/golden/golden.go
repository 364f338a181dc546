// Package golden holds a release to the records that earlier ones have stored.
package golden

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
)

// RequireKept fails unless a JSON record that was read and written again has all that was stored.
// It may have gained fields.
func RequireKept(t *testing.T, stored, rewritten []byte) {
	t.Helper()
	var before, after any
	if json.Unmarshal(stored, &before) != nil || json.Unmarshal(rewritten, &after) != nil {
		t.Fatalf("%q was rewritten as %q, and one is not JSON", stored, rewritten)
	}
	compare(t, "record", before, after)
}

func compare(t *testing.T, path string, before, after any) {
	t.Helper()
	fields, isObject := before.(map[string]any)
	items, isList := before.([]any)
	newFields, _ := after.(map[string]any)
	newItems, _ := after.([]any)
	switch {
	case isObject:
		for name, value := range fields {
			compare(t, path+"."+name, value, newFields[name])
		}
	case isList && len(items) == len(newItems):
		for i := range items {
			compare(t, fmt.Sprintf("%s[%d]", path, i), items[i], newItems[i])
		}
	case !reflect.DeepEqual(before, after):
		t.Errorf("%s was stored as %v, and is now %v", path, before, after)
	}
}

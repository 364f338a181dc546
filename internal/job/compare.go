package job

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// ChangedKeys names the keys whose values differ. It compares the forms in which the jobs travel,
// so it covers every key that a reader can see. The order of a list does not count.
func (s *Spec) ChangedKeys(other *Spec) (keys []string) {
	a, b := s.Proto().ProtoReflect(), other.Proto().ProtoReflect()
	fields := a.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		same := a.Get(field).Equal(b.Get(field))
		if field.IsList() && field.Kind() == protoreflect.StringKind {
			same = slices.Equal(entrySet(a.Get(field).List()), entrySet(b.Get(field).List()))
		}
		if !same {
			keys = append(keys, string(field.Name()))
		}
	}
	return keys
}

func entrySet(list protoreflect.List) (entries []string) {
	for i := range list.Len() {
		entries = append(entries, list.Get(i).String())
	}
	slices.Sort(entries)
	return slices.Compact(entries)
}

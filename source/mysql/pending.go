package mysql

import (
	"context"

	"github.com/baton-cdc/baton/change"
)

// Join implements source.Source.
func (*Source) Join(live, _ []byte) ([]byte, error) { return live, nil }

func (l *session) Tables(context.Context) ([]change.Name, error) { return nil, nil }

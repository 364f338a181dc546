package mysqlsink_test

import _ "github.com/baton-cdc/baton/internal/engine" // It registers the URL schemes that the tests use.

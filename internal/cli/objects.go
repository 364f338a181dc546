package cli

import (
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/verify"
)

// printObjects prints the report of `baton verify --schema` as a script for the sink: all but the statements is comments.
func printObjects(out printer, objects []verify.Object) {
	comment := func(format string, args ...any) {
		out.printf("%s\n", fault.Comment(oneLine(fmt.Sprintf(format, args...))))
	}
	var carried uint64
	for _, object := range objects {
		heading := fmt.Sprintf("%s %s: %s", object.Kind, object.Name, object.State)
		if object.Carried {
			carried++
		} else {
			heading += ", and not carried by this job"
		}
		comment("%s", heading)
		if object.Reason != "" {
			comment("because %s", object.Reason)
		}
		for _, statement := range object.Statements {
			// MySQL's client would take a semicolon in a stored program for the statement's end.
			if strings.HasPrefix(statement, "CREATE DEFINER=") && strings.Contains(statement, ";") {
				out.printf("DELIMITER ;;\n%s\n;;\nDELIMITER ;\n", statement)
				continue
			}
			out.printf("%s;\n", statement)
		}
		if object.Note != "" {
			comment("%s", object.Note)
		}
		out.printf("\n")
	}
	if len(objects) == 0 {
		comment("Equal: the sink has every object of the source")
		return
	}
	comment("Different: %s, of which the job carries %s", count(uint64(len(objects)), "object"), commas(carried))
}

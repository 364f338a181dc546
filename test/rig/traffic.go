package rig

import (
	"fmt"
	"os"
)

// Traffic returns the bytes that a node has read and written so far, over all its connections and files. It needs Linux.
func Traffic(t T, node *Node) int64 {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", node.Pid()))
	Must(t, err)
	var read, written int64
	_, err = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d", &read, &written)
	Must(t, err)
	return read + written
}

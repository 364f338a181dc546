package pg

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// answeredWithin goes by the kernel's measure of the round trip. The time that dialling took would
// include the wait for a core.
func answeredWithin(socket syscall.RawConn, limit time.Duration) (within bool) {
	_ = socket.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		within = err == nil && time.Duration(info.Rtt)*time.Microsecond < limit
	})
	return within
}

package pg

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"
)

// setUserTimeout limits how long data that was sent may go unacknowledged.
func setUserTimeout(socket syscall.RawConn, milliseconds int) error {
	var optionErr error
	err := socket.Control(func(fd uintptr) {
		optionErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
	})
	return cmp.Or(err, optionErr)
}

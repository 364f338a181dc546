package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const ownMounts = "BATON_TEST_OWN_MOUNTS"

// AllowDisks runs the program again in a mount namespace of its own, and exits as that run does. There it returns nil,
// and the program can call NewDisk. Nobody else sees those mounts, and they end with the program however it ends.
// An ordinary user needs a kernel that allows user namespaces.
func AllowDisks() error {
	if os.Getenv(ownMounts) != "" {
		return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), ownMounts+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if user, group := os.Geteuid(), os.Getegid(); user != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: user, HostID: user, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: group, HostID: group, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	runtime.LockOSThread() // the parent-death signal comes when this thread ends
	if err := cmd.Start(); err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	_ = cmd.Wait() // the exit status has the outcome
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// Disk is a file system in memory that a test can fill, so that writes to it fail with ENOSPC.
type Disk struct {
	Dir string

	t T
}

const roomy = "size=50%"

// NewDisk mounts a disk until t ends. It needs AllowDisks.
func NewDisk(t T) *Disk {
	t.Helper()
	if os.Getenv(ownMounts) == "" {
		t.Fatalf("servers.NewDisk needs servers.AllowDisks")
	}
	d := &Disk{Dir: TempDir(t), t: t}
	must(t, unix.Mount("disk", d.Dir, "tmpfs", 0, roomy))
	t.Cleanup(func() { _ = unix.Unmount(d.Dir, unix.MNT_DETACH) })
	return d
}

// Fill leaves no room. It first shrinks the disk, so that this takes little memory.
func (d *Disk) Fill() {
	d.t.Helper()
	var usage unix.Statfs_t
	must(d.t, unix.Statfs(d.Dir, &usage))
	// The kernel refuses a size below what is in use, which may just have grown.
	for blocks := usage.Blocks - usage.Bfree + 16; ; blocks += 256 {
		err := d.resize(fmt.Sprint("nr_blocks=", blocks))
		if !errors.Is(err, unix.EINVAL) || blocks > usage.Blocks {
			must(d.t, err)
			break
		}
	}
	ballast, err := os.Create(d.ballast())
	must(d.t, err)
	defer ballast.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = ballast.Write(block)
	}
	if !errors.Is(err, unix.ENOSPC) {
		must(d.t, err)
	}
}

// Free undoes Fill.
func (d *Disk) Free() {
	d.t.Helper()
	must(d.t, errors.Join(d.resize(roomy), os.Remove(d.ballast())))
}

func (d *Disk) ballast() string { return filepath.Join(d.Dir, "ballast") }

func (d *Disk) resize(size string) error { return unix.Mount("", d.Dir, "", unix.MS_REMOUNT, size) }

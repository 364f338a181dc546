package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Every function here takes a process that has just ended as one that used nothing: its parent then has its seconds.

// cpuOf reads a stat file of /proc. It returns the CPU seconds of that process or thread, and those of the
// children that the process has waited for.
func cpuOf(statFile string) (own, ended float64) {
	const userTime, ticksPerSecond = 11, 100 // then come the system time, and both for the children
	stat, _ := os.ReadFile(statFile)
	text := string(stat)
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:]) // the name before it may hold spaces
	if len(fields) < userTime+4 {
		return 0, 0
	}
	var ticks [4]float64
	for i := range ticks {
		ticks[i], _ = strconv.ParseFloat(fields[userTime+i], 64)
	}
	return (ticks[0] + ticks[1]) / ticksPerSecond, (ticks[2] + ticks[3]) / ticksPerSecond
}

// children lists the processes that a process's first thread has started.
func children(pid int) (pids []int) {
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for field := range strings.FieldsSeq(string(list)) {
		child, _ := strconv.Atoi(field)
		pids = append(pids, child)
	}
	return pids
}

// treeSeconds returns the CPU seconds that processes and all their descendants have used, ended or not.
func treeSeconds(pids ...int) (sum float64) {
	for _, pid := range pids {
		stat := fmt.Sprintf("/proc/%d/stat", pid)
		for {
			_, before := cpuOf(stat)
			running := treeSeconds(children(pid)...)
			own, ended := cpuOf(stat)
			if ended == before { // otherwise a child has ended meanwhile, and may count twice
				sum += own + ended + running
				break
			}
		}
	}
	return sum
}

// sampleThreads notes the CPU seconds of every thread of the processes and of their descendants.
func sampleThreads(seconds map[string]float64, pids ...int) {
	for _, pid := range pids {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			own, _ := cpuOf(fmt.Sprintf("/proc/%d/task/%s/stat", pid, thread.Name()))
			seconds[thread.Name()] = max(seconds[thread.Name()], own)
		}
		sampleThreads(seconds, children(pid)...)
	}
}

// watchThreads returns a function that ends the watch, and tells how many CPU seconds the busiest thread used during it.
// It has to sample, because a session's figure goes with the session, so it may be short by one interval.
func watchThreads(pids ...int) (busiest func() float64) {
	const interval = 200 * time.Millisecond
	first, last := map[string]float64{}, map[string]float64{}
	sampleThreads(first, pids...)
	stop := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(interval):
				sampleThreads(last, pids...)
			case stop <- struct{}{}:
				return
			}
		}
	}()
	return func() (most float64) {
		<-stop
		sampleThreads(last, pids...)
		for thread, seconds := range last {
			most = max(most, seconds-first[thread])
		}
		return most
	}
}

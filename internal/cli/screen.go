package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// screen is the output of `baton run`: log lines and, on a terminal, one live line below them.
type screen struct {
	lines printer // safe for concurrent use
	live  atomic.Pointer[liveLine]
	// progress and bar are nil unless the output is a terminal.
	progress *mpb.Progress
	bar      *mpb.Bar
}

// liveLine is text on both sides of a bar, which is left out if there is no total.
type liveLine struct {
	left, right string
	done, total uint64
}

func newScreen(out io.Writer) *screen {
	s := &screen{lines: printer{&lockedWriter{to: out}}}
	s.setLine("")
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return s
	}
	s.progress = mpb.New(mpb.WithOutput(out))
	s.lines = printer{s.progress}
	s.bar = s.progress.AddBar(0,
		mpb.BarFillerMiddleware(func(filler mpb.BarFiller) mpb.BarFiller {
			return mpb.BarFillerFunc(func(w io.Writer, stat decor.Statistics) error {
				line := s.live.Load()
				if line.total == 0 {
					return nil
				}
				stat.Current, stat.Total = int64(line.done), int64(line.total)
				return filler.Fill(w, stat)
			})
		}),
		mpb.BarWidth(30),
		mpb.PrependDecorators(decor.Any(func(decor.Statistics) string { return oneLine(s.live.Load().left) })),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return oneLine(s.live.Load().right) })),
	)
	return s
}

func (s *screen) isTerminal() bool { return s.progress != nil }

func (s *screen) setLine(text string) { s.live.Store(&liveLine{left: text}) }

func (s *screen) logf(format string, args ...any) {
	s.lines.printf("%s %s\n", time.Now().Format(time.DateTime), oneLine(fmt.Sprintf(format, args...)))
}

// close erases the live line, and writes out the log lines that are still waiting.
func (s *screen) close() {
	if s.isTerminal() {
		s.bar.Abort(true)
		s.progress.Wait()
	}
}

type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(text)
}

package mysqlsource

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"os"

	"github.com/baton-cdc/baton/internal/scratch"
)

// scratchFile is a temporary file without a name. It holds rows from before the job's masks and filters,
// so it is encrypted, with a key that never leaves the memory.
type scratchFile struct {
	file  *os.File
	block cipher.Block
}

func newScratchFile() (*scratchFile, error) {
	key := make([]byte, aes.BlockSize)
	_, _ = rand.Read(key) // it never fails
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	file, err := scratch.File()
	if err != nil {
		return nil, err
	}
	return &scratchFile{file: file, block: block}, nil
}

// scramble encrypts or decrypts, in place, what is at an offset of the file.
func (f *scratchFile) scramble(data []byte, offset int64) {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(f.block, counter[:])
	stream.XORKeyStream(skipped[:], skipped[:offset%aes.BlockSize])
	stream.XORKeyStream(data, data)
}

// ReadAt implements io.ReaderAt.
func (f *scratchFile) ReadAt(data []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(data, offset)
	f.scramble(data[:n], offset)
	return n, err
}

// consume writes data at an offset, and leaves it garbled.
func (f *scratchFile) consume(data []byte, offset int64) error {
	f.scramble(data, offset)
	_, err := f.file.WriteAt(data, offset)
	return err
}

func (f *scratchFile) close() {
	_ = f.file.Close() // nothing in it is needed
}

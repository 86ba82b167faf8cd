package fakeshim

import (
	"bytes"
	"io"
	"io/fs"
)

// Stage has nothing to pass on, as CreateSuccessor has not.
func (d *dir) Stage(name string, content io.WriterTo, mode fs.FileMode, _ string) error {
	var data bytes.Buffer
	if _, err := content.WriteTo(&data); err != nil {
		return err
	}
	return d.Create(name, data.Bytes(), mode)
}

func (d *dir) SyncAll() error { return nil }

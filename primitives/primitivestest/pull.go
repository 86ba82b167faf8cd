package primitivestest

// RemoveImage makes the engine lack an image until it is pulled or added. A profile with pull: missing
// then sends an [OpPull], which succeeds unless [Engine.Fail] says otherwise. One that does not pull fails.
func (e *Engine) RemoveImage(name string) { e.mem.RemoveImage(name) }

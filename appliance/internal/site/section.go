package site

// Section is a top-level key of sluice.yaml that another package declares.
// It is cheap enough for a package variable.
type Section[T any] struct {
	Key  string
	Doc  string
	Type func() Type[T]
}

// AnySection is a Section of any T.
type AnySection interface{ field() Field[Site] }

func (s Section[T]) field() Field[Site] {
	return Set(s.Key, s.Type(), func(site *Site, v T) {
		if site.sections == nil {
			site.sections = map[string]any{}
		}
		site.sections[s.Key] = v
	}, s.Doc)
}

// Lookup returns the section's value, and whether the file has it.
func (s Section[T]) Lookup(site *Site) (T, bool) {
	v, ok := site.sections[s.Key].(T)
	return v, ok
}

// Of returns the section's value, or its defaults if the file lacks it.
func (s Section[T]) Of(site *Site) T {
	if v, ok := s.Lookup(site); ok {
		return v
	}
	return s.Type().Defaults()
}

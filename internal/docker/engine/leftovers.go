package engine

import (
	"context"
	"fmt"
	"net/http"
)

// VolumesOf returns the names of the volumes that were made for the container of that name.
func (e *Engine) VolumesOf(ctx context.Context, name string) (volumes []string, err error) {
	var listed struct{ Volumes []struct{ Name string } }
	if err := e.direct(ctx, http.MethodGet, "/volumes?"+filterQuery(labelFilters(map[string]string{ownerLabel: name})), nil, &listed); err != nil {
		return nil, fmt.Errorf("listing its volumes: %w", err)
	}
	for _, v := range listed.Volumes {
		volumes = append(volumes, v.Name)
	}
	return volumes, nil
}

package gateway

// container returns the name or full ID of the container in the path.
func (x *exchange) container() (string, error) { return x.endpoint.Name, nil }

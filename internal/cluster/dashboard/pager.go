package dashboard

import (
	"net/http"
	"strconv"
)

// pager says which part of a list a page shows.
type pager struct {
	From, To, Total             int    // From counts from 1
	First, Previous, Next, Last string // links, empty where they lead nowhere
}

// paginate returns the items that the request's "page" asks for, or the nearest that there are.
func paginate[T any](r *http.Request, items []T, size int) ([]T, pager) {
	query := r.URL.Query()
	pages := max((len(items)+size-1)/size, 1)
	asked, _ := strconv.Atoi(query.Get("page")) // anything else means the first
	number := min(max(asked, 1), pages)
	link := func(to int) string {
		if to < 1 || to > pages || to == number {
			return ""
		}
		query.Set("page", strconv.Itoa(to))
		return "?" + query.Encode()
	}
	from, to := (number-1)*size, min(number*size, len(items))
	return items[from:to], pager{
		From: from + 1, To: to, Total: len(items),
		First: link(1), Previous: link(number - 1), Next: link(number + 1), Last: link(pages),
	}
}

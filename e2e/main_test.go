package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestMain(m *testing.M) { steeltest.Main(m) }

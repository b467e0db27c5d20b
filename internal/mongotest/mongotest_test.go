package mongotest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/mongotest"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

func TestDatabaseIsDroppedAfterItsTest(t *testing.T) {
	client := mongotest.Connect(t, mongotest.URI(t))
	var name string
	t.Run("user", func(t *testing.T) {
		db := mongotest.Database(t)
		name = db.Name()
		_, err := db.Collection("orders").InsertOne(t.Context(), mongotest.Doc(t, `{"_id": 1}`))
		require.NoError(t, err)
		require.NotEqual(t, name, mongotest.Database(t).Name())
	})
	names, err := client.ListDatabaseNames(t.Context(), bson.D{})
	require.NoError(t, err)
	require.NotContains(t, names, name)
}

func TestServersHaveFailPoints(t *testing.T) {
	admin := mongotest.Database(t).Client().Database("admin")
	command := mongotest.Doc(t, `{"configureFailPoint": "failCommand", "mode": "off"}`)
	require.NoError(t, admin.RunCommand(t.Context(), command).Err())
}

func TestPipelineKeepsNumberTypes(t *testing.T) {
	stages := mongotest.Pipeline(t, `[{"n": 1}, {"n": 1.0}, {"n": {"$numberLong": "1"}}]`)
	var types []bson.Type
	for _, stage := range stages {
		types = append(types, stage.Lookup("n").Type)
	}
	require.Equal(t, []bson.Type{bson.TypeInt32, bson.TypeDouble, bson.TypeInt64}, types)
}

func ExampleExampleDatabase() {
	db, drop := mongotest.ExampleDatabase()
	defer drop()

	fmt.Println(db.ListCollectionNames(context.Background(), bson.D{}))
	// Output: [] <nil>
}

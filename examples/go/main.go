// Classify wines with the plugin, and say why: classify LIBRARY models/wine_explained.onnx
package main

import (
	"fmt"
	"log"
	"os"
)

// Rows 0, 60 and 130 of models/wine.csv. LightGBM compares doubles, so its converted model takes them.
var wines = [][]float64{
	{14.23, 1.71, 2.43, 15.6, 127, 2.8, 3.06, 0.28, 2.29, 5.64, 1.04, 3.92, 1065},
	{12.33, 1.1, 2.28, 16, 101, 2.05, 1.09, 0.63, 0.41, 3.27, 1.25, 1.67, 680},
	{12.86, 1.35, 2.32, 18, 122, 1.51, 1.25, 0.21, 0.94, 4.1, 0.76, 1.29, 630},
}

// strongestReason finds the column that does most for the label, which is also the class's position.
func strongestReason(answer Answer) (column int, amount float64) {
	classes := len(answer.Probabilities)
	for each := 0; each < len(answer.Contributions)/classes-1; each++ {
		if value := answer.Contributions[each*classes+int(answer.Label)]; each == 0 || value > amount {
			column, amount = each, value
		}
	}
	return column, amount
}

func run(library, model string) error {
	classifier, err := OpenClassifier(library, model)
	if err != nil {
		return err
	}
	defer classifier.Close()
	for _, wine := range wines {
		answer, err := classifier.Classify(wine)
		if err != nil {
			return err
		}
		column, amount := strongestReason(answer)
		fmt.Printf("label %d, probabilities %.4f, column %d adds %.4f, first leaf %d\n",
			answer.Label, answer.Probabilities, column, amount, answer.Leaves[0])
	}
	return nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatalf("usage: %s LIBRARY MODEL", os.Args[0])
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatalf("error: %v", err)
	}
}

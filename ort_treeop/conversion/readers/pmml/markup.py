"""List the markup that we either follow or know to change no prediction. All else is refused."""

from typing import NamedTuple


class Markup(NamedTuple):
    attributes: frozenset[str]
    children: frozenset[str]


PREDICATES = ("SimplePredicate", "SimpleSetPredicate", "CompoundPredicate", "True", "False")
MODELS = ("TreeModel", "MiningModel", "RegressionModel")
EXPRESSION_PARENTS = ("DerivedField", "OutputField", "DefineFunction")
IGNORED = frozenset(
    {"Extension", "Header", "MiningBuildTask", "Taxonomy", "Decisions"}
    | {"ModelStats", "ModelExplanation", "ModelVerification", "Partition"}
)

_PREDICATE = " ".join(PREDICATES)
_MODEL = "modelName functionName algorithmName isScorable mathContext"
_MODEL_PARTS = "MiningSchema Output Targets LocalTransformations"
_ATTRIBUTES_AND_CHILDREN = {
    "PMML": (
        "version baseVersion",
        "DataDictionary TransformationDictionary TreeModel MiningModel",
    ),
    "DataDictionary": ("numberOfFields", "DataField"),
    "DataField": ("name displayName optype dataType taxonomy isCyclic", "Interval Value"),
    "Interval": ("closure leftMargin rightMargin", ""),
    "Value": ("value displayValue property", ""),
    "TransformationDictionary": ("", "DerivedField DefineFunction"),
    "DefineFunction": ("name optype dataType", ""),
    "ParameterField": ("name displayName optype dataType", ""),
    "LocalTransformations": ("", "DerivedField"),
    "DerivedField": ("name displayName optype dataType", ""),
    "FieldRef": ("field mapMissingTo", ""),
    "NormDiscrete": ("field value method mapMissingTo", ""),
    "Apply": ("function invalidValueTreatment mapMissingTo defaultValue", ""),
    "Constant": ("dataType missing", ""),
    "NormContinuous": ("field mapMissingTo outliers", "LinearNorm"),
    "LinearNorm": ("orig norm", ""),
    "Discretize": ("field mapMissingTo defaultValue dataType", "DiscretizeBin"),
    "DiscretizeBin": ("binValue", "Interval"),
    "MapValues": ("outputColumn mapMissingTo defaultValue dataType", "FieldColumnPair InlineTable"),
    "FieldColumnPair": ("field column", ""),
    "InlineTable": ("", ""),
    "MiningSchema": ("", "MiningField"),
    "MiningField": (
        "name usageType optype importance outliers lowValue highValue missingValueReplacement "
        "missingValueTreatment invalidValueTreatment invalidValueReplacement",
        "",
    ),
    "Output": ("", "OutputField"),
    "OutputField": (
        "name displayName optype dataType targetField feature value ruleFeature algorithm rank "
        "rankBasis rankOrder isMultiValued segmentId isFinalResult",
        "",
    ),
    "Targets": ("", "Target"),
    "Target": ("field optype castInteger min max rescaleConstant rescaleFactor", "TargetValue"),
    "TargetValue": ("value displayValue rawDataValue priorProbability defaultValue", ""),
    "TreeModel": (
        f"{_MODEL} missingValueStrategy missingValuePenalty noTrueChildStrategy "
        "splitCharacteristic",
        f"{_MODEL_PARTS} Node",
    ),
    "Node": ("id score recordCount defaultChild", f"{_PREDICATE} ScoreDistribution Node"),
    "ScoreDistribution": ("value recordCount confidence probability", ""),
    "SimplePredicate": ("field operator value", ""),
    "SimpleSetPredicate": ("field booleanOperator", "Array"),
    "Array": ("n type", ""),
    "CompoundPredicate": ("booleanOperator", _PREDICATE),
    "True": ("", ""),
    "False": ("", ""),
    "MiningModel": (_MODEL, f"{_MODEL_PARTS} Segmentation"),
    "Segmentation": ("multipleModelMethod missingPredictionTreatment missingThreshold", "Segment"),
    "Segment": ("id weight", f"{_PREDICATE} {' '.join(MODELS)}"),
    "RegressionModel": (
        f"{_MODEL} modelType targetFieldName normalizationMethod",
        f"{_MODEL_PARTS} RegressionTable",
    ),
    "RegressionTable": ("intercept targetCategory", "NumericPredictor"),
    "NumericPredictor": ("name exponent coefficient", ""),
}
KNOWN = {
    name: Markup(frozenset(attributes.split()), frozenset(children.split()))
    for name, (attributes, children) in _ATTRIBUTES_AND_CHILDREN.items()
}
